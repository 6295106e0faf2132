"""What a library that is known only by name may be taken to supply."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from gpuprobe.loader.records import Assumed, Loaded
from gpuprobe.loader.system import DriverNames
from gpuprobe.model.version import Version, glibc_release
from gpuprobe.tables import rows

PYTHON = Assumed("python", None, guessed=True)
"""Stands for an interpreter whose files are not available."""

_PYTHON_API = re.compile(rb"_?Py")
_C_RUNTIME = re.compile(r"lib(?:c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)\.so|ld-linux|ld64\.so")
# What is in `std`, `__gnu_cxx` or `__cxxabiv1`, the global operators, the built-in types' RTTI,
# and every C name that the implementation reserves.
_RESERVED = (
    rb"_Z(?:T[A-Z]|G[VR]|GTt|T[hv][n0-9_]+)?Z?P?N?[VK]*(?:S[tsabiod]|[0-9]+__|n[wa]|d[la]|D?[a-z]$)"
    rb"|_(?!Z|Py|_nv|_cuda)"
)


def is_python_api(name: bytes) -> bool:
    return _PYTHON_API.match(name) is not None


def is_c_runtime(soname: str) -> bool:
    return _C_RUNTIME.match(soname) is not None


def may_supply(libraries: Iterable[Assumed], name: bytes, driver: DriverNames) -> bool:
    """Whether a symbol with no version could come from one of them."""
    for library in libraries:
        if library.driver:
            possible = driver.is_symbol(name)
        elif library is PYTHON or library.name.startswith("libpython"):
            possible = is_python_api(name)
        else:
            possible = not is_c_runtime(library.name) or _of_runtime(name)
        if possible:
            return True
    return False


def may_load(libraries: Iterable[Assumed], soname: str) -> bool:
    """Whether one of them could need that library. The runtimes need only each other."""
    return any(is_c_runtime(soname) or not is_c_runtime(each.name) for each in libraries)


def has_node(library: Loaded, node: str, glibc: Version | None) -> bool:
    """A library with no versions at all satisfies any, as it does for the loader."""
    if library.stand_in is None:
        nodes = library.elf.symbols.nodes if library.elf else None
        return not nodes or node in nodes.values()
    if library.stand_in.nodes:
        return node in library.stand_in.nodes
    release = glibc_release(node)
    return not (release and glibc and release > glibc)


def _of_runtime(name: bytes) -> bool:
    """The runtimes' names are known, so they excuse no other: a profile hides no broken build."""
    return re.match(_RESERVED, name) is not None or name in _c_library_names()


@functools.cache
def _c_library_names() -> frozenset[bytes]:
    return frozenset(name.encode() for row in rows("loader/c_library_names.txt") for name in row)
