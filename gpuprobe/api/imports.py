"""`gpuprobe imports`: the static check, then a real import."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpuprobe.api.check import CheckRun, Progress
from gpuprobe.checks.imports import judge_imports
from gpuprobe.checks.loading.import_symptoms import missing_libraries
from gpuprobe.checks.settling import undecided_modules
from gpuprobe.fs.local import LOCAL
from gpuprobe.host.select import hosts_for
from gpuprobe.import_run.records import ChildPython, ImportAttempt, Signalled
from gpuprobe.import_run.runner import run_imports
from gpuprobe.import_run.target import describe, find_stubs, find_target, with_stubs
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.options import Options
from gpuprobe.model.report import ModuleImport, Report, Verdict
from gpuprobe.policy.apply import Policy
from gpuprobe.policy.ignore import Ignores
from gpuprobe.resolve.builds import chosen_interpreter
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.crash import crash_site
from gpuprobe.resolve.validation import is_module_name

DEFAULT_TIMEOUT = 300.0

_IN_SYSROOT = "nothing in a --sysroot is run"
_FOREIGN = "the interpreter is for another architecture"


def check_imports(
    *modules: str,
    timeout: float = DEFAULT_TIMEOUT,
    driver_stubs: str | os.PathLike[str] | None = None,
    undecided: bool = False,
    **options: Any,
) -> Report:
    """Checks what `modules` load, then imports them in a child process: this runs their code.

    `timeout` is in seconds, for each module. With `undecided`, only the modules behind warnings of
    doubt are imported. `options` are the fields of `Options`.
    """
    stubs = None if driver_stubs is None else os.fspath(driver_stubs)
    return run_imports_check(modules, Options.of(**options), timeout, stubs, undecided=undecided)


def active_python(
    environment: str, names: Sequence[str], options: Options, timeout: float, undecided: bool
) -> str | None:
    """The interpreter of the active `environment`, unless gpuprobe's own has the modules."""
    python, modules = f"{environment}/bin/python", _module_names([*names, *options.imports])
    if not LOCAL.lexists(python):
        return None
    if LOCAL.real(environment) == LOCAL.real(sys.prefix) or (undecided and not modules):
        return python
    own = describe(find_target(None, options.library_path), modules, _seconds(timeout))
    return python if own and own.absent else None


def run_imports_check(
    names: Sequence[str],
    options: Options,
    timeout: float = DEFAULT_TIMEOUT,
    driver_stubs: str | None = None,
    progress: Progress | None = None,
    undecided: bool = False,
) -> Report:
    start = time.perf_counter()
    modules = _module_names([*names, *options.imports])
    timeout, policy = _seconds(timeout), Policy(options)
    stubs = {} if driver_stubs is None else find_stubs(driver_stubs)
    options = replace(options, imports=modules)

    if options.sysroot is None:
        if options.env:
            raise InputError("--env: a real import has the shell's variables; set it there")
        target = find_target(options.python, options.library_path)
        report = _check_here(target, options, timeout, stubs, progress, undecided)
    else:
        static = CheckRun(options, [options.sysroot], progress)
        static.check_paths()
        report = _not_run(static, undecided, _IN_SYSROOT)
    return policy.apply(replace(report, seconds=time.perf_counter() - start))


def _seconds(timeout: float) -> float:
    if not (timeout > 0 and math.isfinite(timeout)):
        raise InputError(f"--timeout {timeout:g}: must be a number of seconds above 0")
    return timeout


def _module_names(names: Iterable[str]) -> tuple[str, ...]:
    modules = tuple(dict.fromkeys(names))
    for name in modules:
        if not is_module_name(name):
            raise InputError(f"{name!r} is not a module name, such as torch or torch.nn")
    return modules


def _check_here(
    target: ChildPython,
    options: Options,
    timeout: float,
    stubs: Mapping[str, str],
    progress: Progress | None,
    undecided: bool,
) -> Report:
    modules = options.imports
    interpreter = describe(target, modules, timeout)
    if interpreter is None:
        path = [each for each in os.environ.get("PYTHONPATH", "").split(":") if each]
        python = chosen_interpreter(Options(python=target.python), Caches())
        path += python.sites if python else ()
        static = _static(replace(options, python=target.python), path, path)
        return _not_run(static, undecided, _FOREIGN)
    options = replace(options, python=interpreter.executable)
    if interpreter.library_path != target.environment.get("LD_LIBRARY_PATH", ""):
        options = replace(options, library_path=interpreter.library_path)
    static = _static(options, interpreter.search_path, interpreter.installed)
    chosen = _to_import(static, undecided)
    # One package may load what another lacks, so only those that the user named share a process.
    groups = [chosen] if modules else [(each,) for each in chosen]
    attempts: list[ImportAttempt] = []
    with with_stubs(target, stubs) as target:
        for group in filter(None, groups):
            if progress:
                progress(f"importing {', '.join(group)}")
            attempts += run_imports(target, group, timeout)
    return _merged(static, attempts, options)


def _to_import(static: CheckRun, undecided: bool) -> tuple[str, ...]:
    named = static.options.imports
    if not undecided:
        return tuple(named)
    ignored = Ignores(static.options.ignore).cover
    findings = (each for each in static.report().findings if not ignored(each))
    modules = dict.fromkeys(module for each in findings for module in undecided_modules(each))
    return tuple(each for each in dict.fromkeys((*named, *modules)) if each in modules)


def _static(options: Options, search_path: Sequence[str], installed: Sequence[str]) -> CheckRun:
    """With no module named, all that is installed is judged."""
    filled = [] if options.imports else [each for each in installed if any(LOCAL.files_under(each))]
    run = CheckRun(options, search_path if options.imports else filled)
    if filled:
        run.check_paths()
    else:
        run.check_modules()
    return run


def _not_run(run: CheckRun, undecided: bool, why: str) -> Report:
    static, modules = run.report(), _to_import(run, undecided)
    gaps = [NotChecked(f"the real import of {module}", why) for module in modules]
    imports = tuple(ModuleImport(module, Verdict.UNCHECKED) for module in modules)
    return replace(static, not_checked=(*static.not_checked, *gaps), imports=imports)


def _merged(static: CheckRun, attempts: Sequence[ImportAttempt], options: Options) -> Report:
    failures = [each.failure for each in attempts]
    faults = [each.fault for each in failures if isinstance(each, Signalled) and each.fault]
    # The import ran here, whatever --driver or --host say.
    excuse_driver = (
        not options.require_gpu
        and any(map(missing_libraries, attempts))
        and hosts_for(Options())[0].driver is None
    )
    return judge_imports(
        static.report(),
        static.diagnostics,
        attempts,
        {fault: crash_site(fault.library, fault.offset, fault.code) for fault in faults},
        excuse_driver=excuse_driver,
        ignored=Ignores(options.ignore).cover,
    )
