"""The host compiler that nvcc would be given."""

import os
import re
import shlex
from collections.abc import Mapping

from gpuprobe.host.programs import find_program, run_tool
from gpuprobe.host.toolkits import nvcc_settings
from gpuprobe.model.machine import Compiler, Toolkit
from gpuprobe.model.version import Version

_FLAG_VARIABLES = ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS")
_MACROS = {
    "clang": ("__clang_major__", "__clang_minor__", "__clang_patchlevel__"),
    "gcc": ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"),
}
_IMITATORS = ("__NVCOMPILER", "__PGIC__", "__INTEL_COMPILER", "__INTEL_LLVM_COMPILER")
"""They define gcc's or clang's macros, and nvcc holds them to other limits."""


def find_compiler(environment: Mapping[str, str], toolkit: Toolkit | None) -> Compiler:
    search_path = environment.get("PATH", os.defpath)
    named = _named(environment)
    if named is None and toolkit and toolkit.nvcc:
        # nvcc looks in its own folder first, where people put a link to an older gcc.
        settings = nvcc_settings(toolkit.nvcc, environment)
        search_path = settings.get("PATH") or f"{toolkit.folder}/bin:{search_path}"
        if folder := settings.get("compiler-bindir"):
            named = folder, "nvcc.profile"
    default = next((name for name in ("gcc", "g++") if find_program(name, search_path)), "gcc")
    command, chosen_by = named or (default, "PATH")
    program, *arguments = _words(command)
    path = find_program(f"{program}/gcc" if os.path.isdir(program) else program, search_path)
    flags = " ".join(environment.get(name, "") for name in (*_FLAG_VARIABLES, "CUDAFLAGS"))
    compiler = Compiler(
        command, chosen_by, path, unsupported_allowed="-allow-unsupported-compiler" in flags
    )
    return _identified(compiler, [path, *arguments], environment) if path else compiler


def _named(environment: Mapping[str, str]) -> tuple[str, str] | None:
    for name in ("CUDAHOSTCXX", *_FLAG_VARIABLES, "NVCC_CCBIN", "CXX", "CC"):
        value = environment.get(name, "").strip()
        if name in _FLAG_VARIABLES:  # conda and Nix name the compiler there; the last one wins
            value = ["", *re.findall(r"(?:-ccbin|--compiler-bindir)[=\s]+(\S+)", value)][-1]
        if value:
            return value, name
    return None


def _words(command: str) -> list[str]:
    """CXX may be "ccache g++", or a path with a space in it."""
    try:
        return [command] if os.path.exists(command) else shlex.split(command) or [command]
    except ValueError:
        return [command]


def _identified(compiler: Compiler, command: list[str], environment: Mapping[str, str]) -> Compiler:
    """By its macros, as nvcc's headers do: `cc` may be anything."""
    run = run_tool([*command, "-dM", "-E", "-x", "c", os.devnull], environment)
    macros = dict(re.findall(r"^#define (\w+) ([0-9]+)$", run.output, re.MULTILINE))
    if any(name in macros for name in _IMITATORS):
        return compiler
    for family, names in _MACROS.items():
        if names[0] in macros:
            version = Version.parse(".".join(macros.get(name, "0") for name in names))
            return compiler._replace(family=family, version=version)
    run = run_tool([*command, "--version"], environment)
    banner = run.output.partition("\n")[0]
    for family, pattern in (("clang", r"clang version "), ("gcc", r"(?:gcc|[gc]\+\+|^cc).*?\) ")):
        if match := re.search(pattern + r"([0-9]+(?:\.[0-9]+)*)", banner[:300]):
            return compiler._replace(family=family, version=Version.parse(match[1]))
    return compiler._replace(failure=run.failure)
