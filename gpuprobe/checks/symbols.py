"""undefined-symbol and missing-version."""

from __future__ import annotations

import os
import shlex

from gpuprobe.checks import remedies
from gpuprobe.checks.wording import (
    Evidence,
    chosen,
    described,
    library_details,
    loaded,
    name_of,
    use_details,
    with_origin,
)
from gpuprobe.elf.demangle import demangle
from gpuprobe.model.build import Installer
from gpuprobe.model.finding import Finding, Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import Cause, MissingVersions, UndefinedSymbols

_SHOWN = 3
_NOT_A_BREAK = (Cause.NOT_LINKED, Cause.UNKNOWN, Cause.ABSENT)


def undefined_symbols(problem: UndefinedSymbols) -> Finding:
    use, library = problem.use, problem.library
    readable = {name: demangle(name) for name, _ in problem.symbols}
    names = [readable[name] + (f"@{node}" if node else "") for name, node in problem.symbols]
    state, fix = _account(problem)
    evidence: Evidence = [
        ("needs" if not at else "", name) for at, name in enumerate(names[:_SHOWN])
    ]
    if len(names) > _SHOWN:
        evidence.append(("", f"and {len(names) - _SHOWN} more"))
    evidence.append(("but", state))
    if library and library.origin.name and use.origin.name and use.origin != library.origin:
        evidence.append(("pair", f"{use.origin} with {library.origin}"))
    if library and problem.cause in (Cause.SHADOWED, Cause.ABSENT, Cause.OTHER_VERSION):
        evidence.append(("copy", chosen(library)))
    if problem.working:
        evidence.append(("works", with_origin(problem.working.path, problem.working.origin)))
    binding = (
        ", with lazy binding: it loads, and fails at the first call"
        if problem.lazy
        else ", with immediate binding"
    )
    return Finding(
        Rule.UNDEFINED_SYMBOL,
        _severity(problem),
        use.file,
        os.fsdecode(problem.symbols[0][0]),
        f"{with_origin(name_of(use.file), use.origin)} needs {some(names, 1)}, but {state}"
        + ("; it is bound lazily, so only calling it fails" if problem.lazy else ""),
        fix,
        {
            **use_details(use),
            "symbols": [
                {"mangled": os.fsdecode(name), "demangled": readable[name], "version": node}
                for name, node in problem.symbols
            ],
            "cause": problem.cause.name.lower().replace("_", "-"),
            "binding": "lazy" if problem.lazy else "immediate",
            "library": library_details(library),
            "near_misses": [
                {"needed": demangle(a), "defined": demangle(b), "mangled": os.fsdecode(b)}
                for a, b in problem.near_misses
            ],
            "working_copy": library_details(problem.working),
        },
        (*evidence, *loaded(use, binding)),
    )


def missing_versions(problem: MissingVersions) -> Finding:
    use, library, node = problem.use, problem.library, problem.nodes[0]
    state = f"{described(library)} " + (
        f"goes up to {problem.newest}" if problem.newest else "lacks it"
    )
    symbols = [demangle(name) for name in problem.symbols]
    evidence: Evidence = [
        ("needs", some(problem.nodes) + (f", for {some(symbols, 2)}" if symbols else "")),
        ("but", state),
        ("copy", chosen(library)),
    ]
    if problem.working:
        evidence.append(("works", with_origin(problem.working.path, problem.working.origin)))
    return Finding(
        Rule.MISSING_VERSION,
        Severity.NOTE if use.spare else Severity.ERROR,
        use.file,
        node,
        f"{name_of(use.file)} needs version {node}, but {state}"
        + (
            f"; it is {chosen(library)}, and {problem.working.path} would work"
            if problem.working
            else ""
        ),
        _version_fix(problem),
        {
            **use_details(use),
            "versions": list(problem.nodes),
            "available": problem.newest,
            "library": library_details(library),
            "needed_for": [
                {"mangled": os.fsdecode(m), "demangled": d}
                for m, d in zip(problem.symbols, symbols, strict=True)
            ],
            "working_copy": library_details(problem.working),
        },
        (*evidence, *loaded(use)),
    )


def _severity(problem: UndefinedSymbols) -> Severity:
    """An ABI break is an error even in an optional module."""
    if problem.cause is Cause.CALLBACK or problem.use.spare:
        return Severity.NOTE
    if problem.shared_folder and problem.cause in _NOT_A_BREAK:
        # Environments hold libraries that are meant to be linked beside another.
        return Severity.NOTE if problem.cause is Cause.NOT_LINKED else Severity.WARNING
    return Severity.WARNING if problem.lazy or problem.variants else Severity.ERROR


def _account(problem: UndefinedSymbols) -> tuple[str, str]:
    """Why the first symbol is undefined, and what mends it."""
    use, library, file = problem.use, problem.library, name_of(problem.use.file)
    if problem.cause is Cause.CALLBACK:
        host = name_of(library.path) if library else "the program that loads it"
        return (
            f"{host} supplies it, as a host does for a plugin",
            "nothing, if only such a program loads it",
        )
    if library is None:
        return (
            "nothing that is loaded with it defines it",
            f"link {file} to the library that defines it, or compile in its source; "
            "-Wl,-z,defs catches this at link time",
        )
    name, match = name_of(library.path), remedies.match(use, library, problem.requirement)
    near = problem.near_misses[0].defined if problem.near_misses else b""
    match problem.cause:
        case Cause.HIDDEN:
            export = f'export it from {name} (visibility "default") and rebuild'
            same = use.origin == library.origin or not library.origin.name
            return (
                f"{name} defines it without exporting it",
                export if same else f"{match}; or {export}",
            )
        case Cause.STRING_ABI:
            theirs = int(b"cxx11" in near)
            return (
                f"{described(library)} was built with _GLIBCXX_USE_CXX11_ABI={theirs} and "
                f"{file} with "
                f"_GLIBCXX_USE_CXX11_ABI={1 - theirs}, so their std::string types differ",
                f"rebuild {use.origin.name or file} with -D_GLIBCXX_USE_CXX11_ABI={theirs}, "
                "or install a build of it made that way",
            )
        case Cause.SIGNATURE:
            return f"{described(library)} has {demangle(near)} instead", match
        case Cause.SHADOWED:
            assert problem.working
            return (
                f"the {name} that wins ({library.via}) lacks it, and {problem.working.path} has it",
                remedies.prefer(library, problem.working),
            )
        case Cause.INTERPRETER:
            return (
                f"this Python ({name}) does not have it",
                f"install or build {use.origin.name or file} for this version of Python",
            )
        case Cause.NOT_LINKED:
            patch = f"patchelf --add-needed {shlex.quote(name)} {shlex.quote(use.file)}"
            return (
                f"only {library.path} defines it, and {file} is not linked to that",
                f"link it to {name} and rebuild, or {patch}",
            )
        case Cause.OTHER_VERSION:
            return f"{described(library)} has it only under another symbol version", match
    return f"{described(library)}, which should have it, does not", match


def _version_fix(problem: MissingVersions) -> str:
    use, library = problem.use, problem.library
    user, (family, _, number) = (
        use.origin.name or name_of(use.file),
        problem.nodes[0].rpartition("_"),
    )
    if problem.working:
        return remedies.prefer(library, problem.working)
    if family == "GLIBC":
        if use.origin.installer is Installer.NIX:
            return (
                f"take {user} and the program that loads it from one nixpkgs revision, so that "
                "they share a glibc"
            )
        older = (problem.newest or "").rpartition("_")[2]
        return (
            f"run it on a host with glibc {number} or newer, or use a build of {user} made on "
            f"glibc {older or 'as old as this'}"
        )
    if family in ("GLIBCXX", "CXXABI", "GCC") and not problem.requirement:
        newer = {
            Installer.CONDA: f"conda update {library.origin.name or 'libstdcxx'}",
            Installer.NIX: "build it and the program that loads it with one stdenv",
        }.get(library.origin.installer, f"install a newer {name_of(library.path)}")
        return f"{newer}; or rebuild {user} with an older compiler"
    return remedies.match(use, library, problem.requirement)
