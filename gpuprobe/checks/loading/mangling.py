"""How symbol names relate: the same function with other parameters, or the same family."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from gpuprobe.elf.demangle import Demangler

# From the Itanium C++ ABI, 5.1: a <special-name> (a table, a guard, a thread-local's wrapper or a
# thunk with its <call-offset>s), a <local-name>, and the qualifiers that open a <nested-name>.
_OFFSET = rb"(?:hn?\d+_|vn?\d+_n?\d+_)"
_START = re.compile(
    rb"(?P<kind>_Z(?:T[VISTCHW]|G[VR]|T%b|Tc%b{2})?Z?)(?P<nested>Nr?V?K?[RO]?)?"
    % (_OFFSET, _OFFSET)
)
_NESTED = [b"N" + const + ref for const in (b"", b"K", b"V", b"VK") for ref in (b"", b"R", b"O")]
_LENGTH = re.compile(rb"[1-9][0-9]{0,3}")
_C_FAMILY = re.compile(
    rb"_*(?:[a-z][a-z0-9]+_?|[A-Z][A-Za-z0-9]*?[a-z0-9]_?(?=[A-Z_])|[A-Za-z0-9]+_)"
)
_CXX11 = re.compile(r"\[abi:cxx11\]|__cxx11::")
_LONG_STRING = re.compile(
    r"std::basic_string<char, std::char_traits<char>, std::allocator<char> ?>"
)
_MOST_NEIGHBOURS = 40


def uses_cxx11_abi(name: bytes) -> bool:
    return b"cxx11" in name


def differ_in_string_abi(first: bytes, second: bytes, demangle: Demangler) -> bool:
    differ = uses_cxx11_abi(first) != uses_cxx11_abi(second)
    return differ and _neutral(demangle(first)) == _neutral(demangle(second))


def is_plain(name: bytes) -> bool:
    """It is no special or local name, and has no qualifier but const."""
    start = _START.match(name)
    return start is None or start[0] in (b"_Z", b"_ZN", b"_ZNK")


def has(exports: Sequence[bytes], name: bytes) -> bool:
    return next(_starting(name, exports), None) == name


def near_misses(name: bytes, exports: Sequence[bytes], demangle: Demangler) -> list[bytes]:
    """Exports of the same qualified name, the likeliest first. `exports` is sorted."""
    kind, nested, parts = _qualified(name)
    if not parts:
        return []
    head = b"".join(parts)
    starts = {kind + each for each in (nested, *_NESTED)} if nested else {kind}
    found = [other for each in sorted(starts) for other in _starting(each + head, exports)]
    wanted = _function_name(demangle(name))
    found = [each for each in found if each != name and _function_name(demangle(each)) == wanted]
    found.sort(key=lambda e: (not differ_in_string_abi(name, e, demangle), -shared(name, e)))
    return found


def kinship(name: bytes, exports: Sequence[bytes]) -> int:
    """How much of its name the closest export shares; 0 unless that is its prefix or namespace."""
    kind, nested, parts = _qualified(name)
    if parts:
        if not nested:
            return 0
        rest = name[len(kind + nested) :]
        spellings = {b"_Z" + each + rest: len(b"_Z" + each + parts[0]) for each in _NESTED}
    elif not name.startswith(b"_Z") and (family := _C_FAMILY.match(name)):
        spellings = {name: len(family[0])}
    else:
        return 0
    best = 0
    for spelling, least in spellings.items():
        at = bisect_left(exports, spelling)
        common = (shared(spelling, each) for each in exports[max(at - 1, 0) : at + 1])
        best = max([best, *(each for each in common if each >= least)])
    return best


def shared(first: bytes, second: bytes) -> int:
    length = min(len(first), len(second))
    return next((at for at in range(length) if first[at] != second[at]), length)


def _qualified(name: bytes) -> tuple[bytes, bytes, list[bytes]]:
    """A mangled name's kind, its qualifiers, and its <source-name>s as far as they are plain."""
    start = _START.match(name)
    if not start:
        return b"", b"", []
    parts: list[bytes] = []
    at = start.end()
    while (length := _LENGTH.match(name, at)) and (start["nested"] or not parts):
        end = length.end() + int(length[0])
        parts.append(name[at:end])
        at = end
    return start["kind"], start["nested"] or b"", parts


def _starting(prefix: bytes, exports: Sequence[bytes]) -> Iterator[bytes]:
    at = bisect_left(exports, prefix)
    return (each for each in exports[at : at + _MOST_NEIGHBOURS] if each.startswith(prefix))


def _neutral(name: str) -> str:
    return _LONG_STRING.sub("std::string", _CXX11.sub("", name)).replace(" ", "")


def _function_name(name: str) -> str:
    return _neutral(name).partition("(")[0]
