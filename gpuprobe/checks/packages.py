"""flavour-mismatch and file-conflict: packages that should not be installed together."""

from __future__ import annotations

from gpuprobe.checks import remedies
from gpuprobe.checks.wording import loaded, name_of, origin_details, use_details
from gpuprobe.model.build import Installer
from gpuprobe.model.finding import Finding, Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import FileConflict, FlavourMismatch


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
