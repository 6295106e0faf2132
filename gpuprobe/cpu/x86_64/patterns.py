"""What the bytes of x86-64 code show with no decoder."""

import re

from gpuprobe.cpu.code import Code

_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb....)?\xf2?\xff\x25(....)", re.DOTALL)
"""A PLT entry: [endbr64] [mov r11d, index] [bnd] jmp [rip + slot]."""

_LOAD = re.compile(rb"[\x48\x4c][\x8b\x8d][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.DOTALL)
_MAIN = rb"(?s)(?:\x48\x8d\x3d(....)|\x48\xc7\xc7(....))(?:\xff\x15|\x67?\xe8)"


def stub_slot(code: bytes, address: int) -> int | None:
    stub = _STUB.match(code)
    return address + stub.end() + int.from_bytes(stub[1], "little", signed=True) if stub else None


def addresses_loaded(code: bytes, address: int) -> list[int]:
    """What the code at `address` seems to name in `lea` or `mov r64, [rip + offset]`."""
    return [
        address + match.end() + int.from_bytes(match[1], "little", signed=True)
        for match in _LOAD.finditer(code)
    ]


def main_of(code: Code, entry: int) -> int | None:
    if match := re.search(_MAIN, code.read(entry, 48)):
        value = int.from_bytes(match[1] or match[2], "little", signed=True)
        return value + (entry + match.end(1) if match[1] else code.base)
    return None
