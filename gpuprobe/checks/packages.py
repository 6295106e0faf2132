"""load-order, flavour-mismatch, file-conflict, closure-bloat, and the note on unused files."""

from __future__ import annotations

from gpuprobe.checks import remedies
from gpuprobe.checks.wording import (
    library_details,
    loaded,
    name_of,
    origin_details,
    use_details,
    with_origin,
)
from gpuprobe.elf.demangle import demangle
from gpuprobe.model.build import Installer
from gpuprobe.model.finding import Finding, Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import (
    FileConflict,
    FlavourMismatch,
    KeptAlive,
    LoadOrder,
    UnusedFailures,
)

_SHOWN = 3


def load_order(problem: LoadOrder) -> Finding:
    use, first, second = problem.use, problem.first, problem.second
    lacks = some([demangle(each) for each in problem.lacks], 2) or "what it needs"
    winner = with_origin(problem.winner.path, problem.winner.origin)
    state = f"after {first}, {problem.soname} is already {winner}, which lacks {lacks}"
    when = (
        f"{problem.fixed_by} always takes that order"
        if problem.fixed_by
        else f"only when {first} comes first"
    )
    one_copy = f"make both use one {problem.soname}"
    fix = (
        f"import {second} before {first}; or {one_copy}"
        if problem.other_order_works
        else f"neither order works: {one_copy}, or keep them in separate processes"
    )
    return Finding(
        Rule.LOAD_ORDER,
        Severity.ERROR if problem.fixed_by and not use.spare else Severity.WARNING,
        use.file,
        problem.soname,
        f"{second} fails to load: {state}",
        fix,
        {
            **use_details(use),
            "failing_order": [first, second],
            "working_order": [second, first] if problem.other_order_works else None,
            "library": library_details(problem.winner),
            "working_copy": library_details(problem.wanted),
            "lacks": list(problem.lacks),
        },
        (
            ("needs", with_origin(problem.wanted.path, problem.wanted.origin)),
            ("but", state),
            ("fails", when),
            *loaded(use),
        ),
    )


def flavour_mismatch(problem: FlavourMismatch, require_gpu: bool) -> Finding:
    use, framework = problem.use, problem.framework
    name = use.origin.name or use.chain[0].removeprefix("import ").partition("/")[0]
    user, base = str(use.origin) or name, framework.name or "its framework"
    state = f"{framework or base} is a {problem.installed} build"
    if problem.missing:
        needs = f"a {problem.built_for} {base} ({some(problem.missing)})"
        message = (
            f"{user} was built for a {problem.built_for} {base}, but {state}, with no "
            f"{problem.missing[0]}"
        )
    else:
        needs = f"nothing, but as a CPU build it has no {problem.installed} kernels"
        message = f"{user} is a CPU build, but {state}: its operators fail on tensors on the GPU"
    fix = {
        Installer.NIX: f"build {name} and {base} with the same cudaSupport and rocmSupport",
        Installer.CONDA: (
            f"install builds of one flavour: conda install '{name}=*={problem.installed.lower()}*'"
        ),
    }.get(
        use.origin.installer,
        f"install the {problem.installed} build of {name}, or the {problem.built_for} build "
        f"of {base}: "
        f"pip install --force-reinstall {base} {name} takes both from one index",
    )
    first = [("needs", needs), ("but", state)] if problem.missing else [("but", message)]
    return Finding(
        Rule.FLAVOUR_MISMATCH,
        Severity.ERROR if problem.missing or require_gpu else Severity.WARNING,
        use.file,
        problem.missing[0] if problem.missing else name,
        message,
        fix,
        {
            **use_details(use),
            "built_for": problem.built_for,
            "installed": problem.installed,
            "framework": origin_details(framework),
            "libraries": list(problem.missing),
        },
        (
            ("built", f"{user} was built for a {problem.built_for} {base}"),
            *first,
            *loaded(use._replace(required=True)),
        ),
    )


def file_conflict(problem: FileConflict) -> Finding:
    names, owners = some([name_of(path) for path in problem.paths]), problem.owners
    listed = " and ".join(map(str, owners))
    if problem.gone:
        message = (
            f"{listed} installed {names}, now gone, as when a package that shared it is uninstalled"
        )
        fix = remedies.reinstall(owners[0])
    else:
        message = f"{listed} each install their own {names}: the later one overwrote the other"
        remove = f"pip uninstall {' '.join(dict.fromkeys(each.name for each in owners))}"
        fix = (
            f"keep one: {remove}, then install the one you want"
            if owners[0].installer is Installer.PIP
            else "keep only one of them, and reinstall it"
        )
    details = {
        "files": list(problem.paths),
        "owners": list(map(origin_details, owners)),
        "gone": problem.gone,
    }
    return Finding(
        Rule.FILE_CONFLICT,
        Severity.WARNING,
        problem.paths[0],
        name_of(problem.paths[0]),
        message,
        fix,
        details,
    )


def kept_alive(problem: KeptAlive) -> Finding:
    name = name_of(problem.store_path)[33:]
    return Finding(
        Rule.CLOSURE_BLOAT,
        Severity.NOTE,
        problem.files[0],
        name,
        f"its RUNPATH names {problem.store_path}, which keeps {name} in the run-time closure",
        "drop that entry (patchelf --shrink-rpath), and add the path to disallowedReferences",
        {"files": list(problem.files), "store_path": problem.store_path},
    )


def unused_failures(problem: UnusedFailures) -> Finding:
    path, rule, subject, _ = problem.failures[0]
    count = len(problem.failures)
    files = f"{count} files" if count > 1 else "a file"
    summary = (
        f"{files}{f' in {problem.package}' if problem.package else ''} that nothing is known to "
        "load would not load"
    )
    lines = [f"{name_of(each[0])} {each[3]}" for each in problem.failures]
    evidence = [("unused", summary), *(("", line) for line in lines[:_SHOWN])]
    return Finding(
        Rule(rule),
        Severity.NOTE,
        path,
        subject,
        f"{summary}: {some(lines, 1)}",
        "nothing, unless you use one: gpuprobe check FILE says more",
        {
            "files": [each[0] for each in problem.failures],
            "unused": [
                dict(zip(("file", "rule", "subject", "problem"), map(str, each), strict=True))
                for each in problem.failures
            ],
        },
        (*evidence, *([("", f"and {count - _SHOWN} more")] if count > _SHOWN else [])),
    )
