"""Sequences of AArch64 words that compilers and linkers write alike."""

from collections.abc import Iterator, Sequence

from gpuprobe.cpu.aarch64.words import relative_address, words_of
from gpuprobe.cpu.code import Code

_BTI_C, _BR_X17 = 0xD503245F, 0xD61F0220


def _past_landing_pad(code: bytes, address: int) -> tuple[Sequence[int], int]:
    words = words_of(code[:24])
    return (words[1:], address + 4) if words and words[0] == _BTI_C else (words, address)


def stub_slot(code: bytes, address: int) -> int | None:
    """[bti c] adrp x16, page; ldr x17, [x16, offset]; add x16, ...; [autia1716] br x17."""
    words, address = _past_landing_pad(code, address)
    if _BR_X17 in words[3:5] and _is_adrp_x16(words[0]) and words[1] & 0xFFC003FF == 0xF9400211:
        return relative_address(words[0], address) + 8 * (words[1] >> 10 & 0xFFF)
    return None


def is_outline_atomic(code: bytes) -> bool:
    """A helper of libgcc's or LLVM's, such as `__aarch64_ldadd4_acq_rel`, which uses LSE only if a
    flag says so: [bti c] adrp x16, page; ldrb w16, [x16, offset]; cbz w16, the exclusive loop."""
    words = _past_landing_pad(code, 0)[0]
    return (
        len(words) > 2
        and _is_adrp_x16(words[0])
        and words[1] & 0xFFC003FF == 0x39400210
        and words[2] & 0xFF00001F == 0x34000010
    )


def is_unwinders_count(word: int, function: bytes) -> bool:
    """libgcc's unwinder runs `cntd` only for DWARF's register 46, which only SVE code names. So the
    function also holds `cmp REGISTER, 46`."""
    return word & 0xFFFFFFE0 == 0x04E0E3E0 and any(
        each & 0x7FFFFC1F == 0x7100B81F for each in words_of(function)
    )


def _is_adrp_x16(word: int) -> bool:
    return word & 0x9F00001F == 0x90000010


def references(code: bytes, address: int) -> Iterator[tuple[int, int, bool]]:
    """What `adr`, or `adrp` with an `add`, load or store, names: each with the register that is
    written or stored, and whether the address is read or written there."""
    pages: dict[int, int] = {}
    for index, word in enumerate(words_of(code)):
        register, base, offset = word & 31, word >> 5 & 31, word >> 10 & 0xFFF
        if word & 0x9F000000 == 0x90000000:
            pages[register] = relative_address(word, address + 4 * index)
        elif word & 0x9F000000 == 0x10000000:
            yield relative_address(word, address + 4 * index), register, False
        elif base not in pages:
            continue
        elif word & 0xFFC00000 == 0x91000000:
            yield pages[base] + offset, register, False
            pages.pop(register, None)
        elif word & 0x3B000000 == 0x39000000:
            scale = 4 if word & 0x04800000 == 0x04800000 else word >> 30
            yield pages[base] + (offset << scale), register, True
            if word & 0x04400000 == 0x00400000:
                pages.pop(register, None)


def addresses_loaded(code: bytes, address: int) -> list[int]:
    return [named for named, _, _ in references(code, address)]


def main_of(code: Code, entry: int) -> int | None:
    for named, register, loaded in references(code.read(entry, 64), entry):
        if register == 0:
            return code.target(named, exact=True)[0] if loaded else named
    return None
