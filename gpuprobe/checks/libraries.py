"""missing-library."""

from __future__ import annotations

import os
import shlex

from gpuprobe.checks import remedies
from gpuprobe.checks.wording import Evidence, by_need, loaded, name_of, use_details, with_origin
from gpuprobe.model.finding import Finding, Rule
from gpuprobe.model.nix_store import store_path
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import MissingLibrary


def missing_library(problem: MissingLibrary, require_gpu: bool) -> Finding:
    use, name = problem.use, name_of(problem.names[0])
    itself = problem.names[0] == use.file
    state, fix = _account(problem, name)
    names = some([each if "/" in each and not itself else name_of(each) for each in problem.names])
    evidence: Evidence = [("file", state)] if itself else [("needs", names), ("but", state)]
    if problem.variants:
        evidence.append(("family", f"none of {some([name_of(v) for v in problem.variants])} loads"))
    if problem.searched:
        evidence.append(("looked", _places(problem.searched)))
    evidence += [("skipped", f"{path} ({why})") for path, why in problem.passed_over[:2]]
    subject = name_of(use.file) + (
        f", and each of its {len(problem.variants) - 1} variants," if problem.variants else ""
    )
    return Finding(
        Rule.MISSING_LIBRARY,
        by_need(use, require_gpu),
        use.file,
        name,
        f"{name} cannot be loaded: {state}" if itself else f"{subject} needs {names}, but {state}",
        fix,
        {
            **use_details(use),
            "libraries": list(problem.names),
            "searched": [{"folder": folder, "via": via} for folder, via in problem.searched],
            "copies": [each.path for each in problem.copies],
            "other_versions": list(problem.other_versions),
            "passed_over": [{"path": path, "why": why} for path, why in problem.passed_over],
            "collected": list(problem.collected),
            "variants": list(problem.variants),
        },
        (*evidence, *loaded(use)),
    )


def _account(problem: MissingLibrary, name: str) -> tuple[str, str]:
    """What became of the library, and what brings it back."""
    use = problem.use
    if problem.collected:
        stores = " ".join(problem.collected)
        return (
            f"the store path {some(problem.collected)} is gone: it was garbage-collected, or "
            "never copied here",
            f"fetch it again (nix-store --realise {stores}) or rebuild, and keep the result "
            "as a GC root",
        )
    if problem.recorded_by:
        return f"it is gone, though {problem.recorded_by} installed it", remedies.reinstall(
            problem.recorded_by
        )
    if "/" in problem.names[0]:
        if os.path.basename(os.path.dirname(problem.names[0])) == "bin":
            return (
                "it is a link to nothing",
                "install what it pointed to, or create the environment again",
            )
        if use.program and name.startswith("ld"):
            return (
                "that loader is not on this host",
                "install it, or point the program at the host's: patchelf --set-interpreter "
                f"LOADER {shlex.quote(use.file)}",
            )
        return "there is no such file", remedies.reinstall(
            use.origin, f"restore {problem.names[0]}, or link to the library by its SONAME"
        )
    if problem.unlinked and not store_path(problem.unlinked):
        folder, file = os.path.split(problem.unlinked)
        return (
            f"{problem.unlinked} is that library, and has no link of that name",
            f"make the link: {shlex.join(['ln', '-sf', file, f'{folder}/{name}'])}",
        )
    if problem.requirement:
        return (
            f"only {name_of(problem.other_versions[0])} is installed, though "
            f"{problem.requirement} is required"
            if problem.other_versions
            else f"{use.origin.name} requires {problem.requirement}, which is not installed",
            remedies.require(use.origin, problem.requirement),
        )
    if problem.copies:
        copy = problem.copies[0]
        return f"{with_origin(copy.path, copy.origin)} is on no search path", remedies.reach(
            use, copy
        )
    install = remedies.install(use.origin.installer, problem.supplier, name)
    if problem.other_versions:
        return (
            f"only another version is installed: {some(problem.other_versions, 2)}",
            f"{install}; or use a build of {use.origin.name or name_of(use.file)} made for "
            f"{name_of(problem.other_versions[0])}",
        )
    return "no search path has it", install


def _places(searched: tuple[tuple[str, str], ...]) -> str:
    folders: dict[str, list[str]] = {}
    for folder, via in searched:
        folders.setdefault(via, []).append(folder)
    short = {"ld.so.cache": "ld.so.cache", "default folder": "the default folders"}
    return "; ".join(
        short.get(via) or f"{via} {some(listed, 2)}" for via, listed in folders.items()
    )
