"""bad-elf, wrong-architecture, python-abi, exec-stack and static-tls."""

from __future__ import annotations

import re
import shlex

from gpuprobe.checks import remedies
from gpuprobe.checks.wording import (
    Evidence,
    by_need,
    chosen,
    library_details,
    loaded,
    name_of,
    use_details,
)
from gpuprobe.elf.errors import Defect
from gpuprobe.model.build import Installer
from gpuprobe.model.finding import Finding, Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import BadFile, ExecutableStack, ForeignFile, ForeignPython, StaticTls

_FIXES: dict[str, str] = {
    Defect.LFS_POINTER: (
        "fetch the real file (git lfs install && git lfs pull) and build or install again"
    ),
    Defect.MISALIGNED: (
        "redo the patching from the original file with a current patchelf, and strip before "
        "patchelf, not after"
    ),
    Defect.LINKER_SCRIPT: "link to the library that the script names, by its SONAME",
    Defect.NO_MODULE: "give it its original name, or rebuild it with PyMODINIT_FUNC under this one",
    Defect.FOREIGN: "install the Linux build",
    Defect.UNREADABLE: "make it readable (chmod a+r)",
}


def bad_file(problem: BadFile, require_gpu: bool) -> Finding:
    use, library = problem.use, problem.library
    name = name_of(library.path)
    fix = _FIXES.get(problem.defect) or remedies.reinstall(
        library.origin, "rebuild it, or copy it again from where it was built"
    )
    evidence: Evidence = [("file", problem.reason)]
    if problem.working:
        evidence += [("copy", chosen(library)), ("works", problem.working.path)]
        fix = (
            f"remove it, so that {problem.working.path} is found"
            if problem.working.via and not library.origin.name
            else fix
        )
    chain = use.chain if use.file == library.path else (*use.chain, name)
    return Finding(
        Rule.BAD_ELF,
        by_need(use, require_gpu),
        library.path,
        name,
        f"{name} {problem.reason}",
        fix,
        {
            **use_details(use),
            "files": list(dict.fromkeys((library.path, *use.files))),
            "defect": problem.defect,
            "working_copy": library_details(problem.working),
        },
        (*evidence, *loaded(use._replace(chain=chain))),
    )


def foreign_file(problem: ForeignFile, require_gpu: bool) -> Finding:
    use, path = problem.use, problem.paths[0]
    state = f"is built for {problem.found}, but {problem.wanted} is needed here"
    return Finding(
        Rule.WRONG_ARCHITECTURE,
        by_need(use, require_gpu),
        path,
        problem.found,
        f"{name_of(path)} {state}",
        f"install or build {use.origin.name or 'it'} for {problem.wanted}; to check it for "
        "another machine, give --sysroot or --host",
        {**use_details(use), "found": problem.found, "wanted": problem.wanted},
        (("file", state), *loaded(use)),
    )


def foreign_python(problem: ForeignPython) -> Finding:
    use, name = problem.use, name_of(problem.paths[0])
    tag = name.split(".")[1]
    built, running = _python_named(tag), _python_named(problem.suffixes[0])
    state = (
        f"is built for {built}, and this is {running}"
        if built != running
        else f"has the ABI tag {tag}, which this {running} does not import"
    )
    python = shlex.quote(problem.interpreter or "python")
    fix = {
        Installer.PIP: (
            f"install it with this interpreter: {python} -m pip install --force-reinstall "
            f"--no-deps {remedies.pinned(use.origin)}"
        ),
        Installer.CONDA: remedies.reinstall(use.origin, f"rebuild it for {running}"),
        Installer.NIX: "take the package and the interpreter from the same python3Packages set",
    }.get(
        use.origin.installer,
        f"rebuild it for {running}; or, if it is meant for {built}, name that with --python",
    )
    return Finding(
        Rule.PYTHON_ABI,
        by_need(use),
        problem.paths[0],
        tag,
        f"{name} {state}",
        fix,
        {
            **use_details(use),
            "tag": tag,
            "suffixes": list(problem.suffixes),
            "interpreter": problem.interpreter,
        },
        (("file", state), ("imports", f"only {some(problem.suffixes)}"), *loaded(use)),
    )


def executable_stack(problem: ExecutableStack, require_gpu: bool) -> Finding:
    use = problem.use
    asks = (
        "asks for an executable stack"
        if problem.stated
        else "has no PT_GNU_STACK, which asks for an executable stack"
    )
    refusal = f"from 2.41 glibc refuses that in dlopen, and this is {problem.glibc}"
    return Finding(
        Rule.EXEC_STACK,
        by_need(use, require_gpu),
        use.file,
        name_of(use.file),
        f"{name_of(use.file)} {asks}; {refusal}",
        "link it with -Wl,-z,noexecstack, or run patchelf --clear-execstack "
        f"{shlex.quote(use.file)} (patchelf 0.18)",
        {**use_details(use), "glibc": problem.glibc},
        (("file", asks), ("but", refusal), *loaded(use)),
    )


def static_tls(problem: StaticTls) -> Finding:
    use, total = problem.use, sum(size for _, size in problem.sizes)
    needs = f"{total:,} bytes of static TLS: " + some(
        [f"{name_of(p)} {n:,}" for p, n in problem.sizes]
    )
    room = (
        f'glibc keeps about {problem.room:,} for opened libraries, and then says "cannot '
        'allocate memory in static TLS block"'
    )
    return Finding(
        Rule.STATIC_TLS,
        Severity.WARNING,
        use.file,
        name_of(use.file),
        f"loading {name_of(use.file)} needs {needs}; {room}",
        "rebuild it without -ftls-model=initial-exec, or load it at start-up: "
        f"LD_PRELOAD={shlex.quote(use.file)}",
        {**use_details(use), "bytes": dict(problem.sizes), "room": problem.room},
        (("needs", needs), ("but", room), *loaded(use)),
    )


def _python_named(tag: str) -> str:
    found = re.search(r"cpython-(\d)(\d+)(t?)", tag)
    return (
        f"{'free-threaded ' * len(found[3])}Python {found[1]}.{found[2]}"
        if found
        else tag.strip(".")
    )
