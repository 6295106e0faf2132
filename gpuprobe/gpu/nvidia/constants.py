"""Facts that a library holds only as machine code or as a string, read without running it."""

import re
from collections.abc import Iterator
from itertools import takewhile

from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import EM_AARCH64, EM_X86_64, PF_X
from gpuprobe.elf.symbols import Symbol

_LONGEST_BODY = 512
_CHUNK, _OVERLAP = 1 << 20, 256
# mov r32, imm32; movabs r64, imm64; mov dword [reg], imm32.
_X86_MOVE = rb"(?s)(?=[\x48\x49][\xb8-\xbf](.{8})|[\xb8-\xbf](.{4})|\xc7[\x00-\x03\x06\x07](.{4}))"
# What compilers put around `mov eax, imm32` in a function that does nothing else.
_X86_RETURN = (
    rb"(?s)(?:\xf3\x0f\x1e\xfa)?(?:\x55\x48\x89\xe5(?:\x48?\x89[\x4d\x55\x75\x7d].)*)?"
    rb"\xb8(.{4})\x5d?\xc3"
)
_ARM_RET, _ARM_BTI = 0xD65F03C0, 0xD503245F


def export(elf: ElfFile, name: bytes) -> Symbol | None:
    return next(iter(elf.symbols.find([name]).get(name, ())), None)


def returned_constant(elf: ElfFile, function: Symbol) -> int | None:
    """The number that a function returns, where that is all it does."""
    body = _body(elf, function)
    if elf.architecture.machine == EM_X86_64:
        match = re.match(_X86_RETURN, body)
        return int.from_bytes(match[1], "little") if match else None
    if elf.architecture.machine == EM_AARCH64:
        words = [word for word in _words(body) if word != _ARM_BTI]
        moves = list(takewhile(lambda word: word & 0x5F80001F == 0x52800000, words))
        if moves and words[len(moves) : len(moves) + 1] == [_ARM_RET]:
            return next(_arm_immediates(body), None)
    return None


def immediates(elf: ElfFile, function: Symbol) -> set[int]:
    """The numbers that a short function may move into a register or into memory.

    Bytes that only look like such a move count too: callers keep what is in their range.
    """
    body = _body(elf, function)
    if elf.architecture.machine == EM_X86_64:
        return {int.from_bytes(b"".join(each), "little") for each in re.findall(_X86_MOVE, body)}
    return set(_arm_immediates(body)) if elf.architecture.machine == EM_AARCH64 else set()


def _arm_immediates(code: bytes) -> Iterator[int]:
    """The values that `movz` begins and `movk` completes."""
    registers: dict[int, int] = {}
    for word in _words(code):
        register, shift = word & 31, 16 * (word >> 21 & 3)
        part = (word >> 5 & 0xFFFF) << shift
        if word & 0x7F800000 == 0x52800000:
            if register in registers:
                yield registers[register]
            registers[register] = part
        elif word & 0x7F800000 == 0x72800000 and register in registers:
            registers[register] = registers[register] & ~(0xFFFF << shift) | part
    yield from registers.values()


def _words(code: bytes) -> list[int]:
    return [int.from_bytes(code[at : at + 4], "little") for at in range(0, len(code) - 3, 4)]


def _body(elf: ElfFile, function: Symbol) -> bytes:
    return elf.read_up_to(function.address, min(function.size or 32, _LONGEST_BODY), "a function")


def read_only_data(elf: ElfFile) -> list[tuple[int, int]]:
    """The offsets and sizes of the stretches that hold a file's string constants."""
    if section := elf.sections.get(".rodata"):
        return [(section.offset, section.size)]
    if elf.sections:
        return []
    loads = sorted(elf.loads, key=lambda each: each.flags & PF_X)
    return [(each.offset, each.file_size) for each in loads]


def search(
    elf: ElfFile, pattern: bytes, stretches: list[tuple[int, int]]
) -> Iterator[re.Match[bytes]]:
    """Matches of a short pattern, read a piece at a time so that a caller may stop early."""
    compiled = re.compile(pattern)
    for offset, size in stretches:
        end = min(offset + size, elf.source.size)
        for at in range(offset, end, _CHUNK):
            data = elf.source.read(at, min(_CHUNK + _OVERLAP, end - at))
            yield from (match for match in compiled.finditer(data) if match.start() < _CHUNK)
