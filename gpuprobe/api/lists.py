"""A list of requirements as a build: its wheels, installed for each kind of host."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.elf.header import architecture_named
from gpuprobe.fixes.actions import Action, Install, Manual, Reinstall
from gpuprobe.fs.local import RootedFS
from gpuprobe.fs.overlay import OverlayFS
from gpuprobe.index.lists import RequirementList
from gpuprobe.index.uv import Platform, Uv
from gpuprobe.inventory.build import read_inventory
from gpuprobe.loader.runtime import find_runtime
from gpuprobe.model.build import Installer, Interpreter
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import NotChecked, Outcome, Rule, Severity
from gpuprobe.model.host import AARCH64, X86_64, Host, Libc
from gpuprobe.model.options import Options
from gpuprobe.model.phrases import some
from gpuprobe.model.renaming import Renaming
from gpuprobe.packages.metadata import distributions_in, normal_name
from gpuprobe.resolve.builds import Opened, chosen_interpreter, default_interpreter, with_modules
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.target import Target

_PREFIX = "/.requirements"
_MAY_BE_SUPPLIED = (Rule.MISSING_MODULE, Rule.MISSING_LIBRARY, Rule.UNDEFINED_SYMBOL)


@contextmanager
def listed_builds(
    path: str, options: Options, caches: Caches, tell: Callable[[str], None]
) -> Iterator[ListedBuilds]:
    with ExitStack() as stack:
        yield ListedBuilds(path, options, caches, Uv(stack, tell))


class ListedBuilds:
    """One list's environments. Hosts that take the same wheels share one."""

    def __init__(self, path: str, options: Options, caches: Caches, uv: Uv) -> None:
        self._path, self._options, self._caches = path, options, caches
        self._python, self._version = _python(options, caches)
        self._install = cache(RequirementList(path, uv).install)
        self._open = cache(self._opened)

    def opened(self, host: Host) -> Opened:
        return self._open(self._platform(host), host.live)

    def summary(self, hosts: Iterable[Host]) -> str:
        platforms = sorted({self._platform(each).name for each in hosts})
        return "resolved for Python {}.{} on {}".format(*self._version, some(platforms))

    def adapted(
        self, results: Iterable[Diagnostic | Outcome], host: Host
    ) -> Iterator[Diagnostic | Outcome]:
        """With what was set aside, and with fixes for the list in place of commands."""
        installed, opened = self._install(self._platform(host)), self.opened(host)
        for name, why in installed.set_aside.items():
            if name in installed.unavailable:
                message = f"{name} cannot be installed: {why}, and no source"
                fix = Manual(f"ask for a release of {name} that has such a wheel")
                yield Diagnostic(Rule.WHEEL_TAG, Severity.ERROR, "", name, message, [fix])
            else:
                yield NotChecked(f"{name}, for {self._path}", why)
        origins = opened.caches.origins(opened.build.sites)
        askers = {d.name: name for name in installed.set_aside for d in origins.dependents(name)}
        for each in results:
            if not isinstance(each, Diagnostic):
                yield each
                continue
            absent = askers.get(origins.origin(each.file).name) if each.file else None
            if (
                each.rule is Rule.MISSING_MODULE
                and normal_name(each.subject) in installed.set_aside
            ):
                absent = normal_name(each.subject)
            if absent and each.rule in _MAY_BE_SUPPLIED:
                yield NotChecked(each.subject, f"it may come with {absent}, which was left out")
            else:
                yield each._replace(fixes=[*dict.fromkeys(map(self._for_list, each.fixes))])

    def _platform(self, host: Host) -> Platform:
        """A sysroot's own loader says which wheels it takes."""
        if self._caches.sysroot:
            system = Target(host, self._options, self._caches).system()
            usual = (os.uname().machine, X86_64, AARCH64)
            for machine in [host.machine] if host.machine else usual:
                architecture = architecture_named(machine)
                if architecture and (linker := find_runtime(system, architecture, None)).elf:
                    host = replace(host, machine=machine, libc=Libc("glibc", linker.glibc))
                    break
        return Platform.of(host, self._version)

    def _for_list(self, action: Action) -> Action:
        if isinstance(action, Install) and action.installer is Installer.PIP and not action.flags:
            words = f"ask for {' '.join(action.requirements)}"
            words += f" from {action.index}" if action.index else ""
            asked = [each for each in action.replaces if not each.startswith("nvidia-")]
            words += f" in place of {some(asked)}" if asked else ""
            words = f"{action.before}{words}{action.after}"
        elif isinstance(action, Install | Reinstall) or _PREFIX in action.shell():
            words = "install it, and then run `gpuprobe fix` on the environment"
        else:
            return action
        return Manual(words, separator=action.separator)

    def _opened(self, platform: Platform, live: bool) -> Opened:
        installed, path = self._install(platform), self._path
        fs, site = OverlayFS(self._caches.fs), f"{_PREFIX}/{platform.site}"
        fs.mount(_PREFIX, RootedFS(installed.prefix))
        if not any(distributions_in(site, fs)):
            if not installed.unavailable:
                aside = [f"{name} ({why})" for name, why in installed.set_aside.items()]
                but = f" but {some(aside)}" if aside else f" for Python {platform.version} on Linux"
                raise InputError(f"{path}: no wheel to check: it asks for nothing{but}")
            fs.write(f"{site}/README", b"")
        caches = self._caches.over(fs)
        # Another host has its own interpreter of that version.
        python = self._python and self._python._replace(
            sites=(), assumed=self._python.assumed or not live
        )
        build = read_inventory(path, caches.store, location=_PREFIX, python=python, local=False)
        build = build._replace(interpreter=python, sites=(site,))
        prefixes = (_PREFIX, installed.prefix)
        folders = (*prefixes, *(f"{each}/{platform.site}" for each in prefixes))
        rename = Renaming(dict.fromkeys(folders, os.path.abspath(path)))
        return Opened(with_modules(build, self._options, fs), caches, rename)


def _python(options: Options, caches: Caches) -> tuple[Interpreter | None, tuple[int, int]]:
    """Here `--python` may also be a bare version."""
    if bare := re.fullmatch(r"3\.([0-9]{1,2})", options.python or ""):
        version = (3, int(bare[1]))
        own = version == sys.version_info[:2]
        return chosen_interpreter(replace(options, python=None), caches) if own else None, version
    python = chosen_interpreter(options, caches) or default_interpreter(options, caches, False)
    if python and (python.free_threaded or not python.version):
        why = "is free-threaded" if python.version else "does not show its version"
        raise InputError(f"{python.path} {why}; give a list of requirements --python 3.X")
    return python, (python and python.version) or (3, sys.version_info.minor)
