"""Names what is at an address of a file: the instruction, its function and its features."""

from typing import NamedTuple

from gpuprobe.cpu.architecture import MACHINES, decoder_for, features_for
from gpuprobe.cpu.flow import ControlFlow
from gpuprobe.cpu.unwind import UnwindTable
from gpuprobe.cpu.x86_64.levels import level_name, level_with
from gpuprobe.elf.demangle import demangle
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile, read_elf
from gpuprobe.model.errors import LimitError
from gpuprobe.model.host import X86_64


class Site(NamedTuple):
    """An instruction, with its function and the features that it needs."""

    address: int
    instruction: str
    """"pinsrq xmm0, rax, 1", in Intel's syntax, or "ldaddal w1, w0, [x0]"."""
    function: str
    """Demangled; "the function at 0x1f40" in a stripped file."""
    features: tuple[str, ...]
    """What it needs above the baseline, as `Cpu.features` spells them. Empty for `ud2`."""
    machine: str

    @property
    def level(self) -> str | None:
        level = level_with(self.features) if self.machine == X86_64 else None
        return level_name(level) if level else None


def site_in_file(path: str, offset: int) -> Site | None:
    """What is at a file offset, as /proc/PID/maps gives it. None where that cannot be told."""
    try:
        elf = read_elf(path)
    except (BadElfError, LimitError):
        return None
    for load in elf.loads:
        if load.offset <= offset < load.offset + load.file_size:
            return site_at(elf, load.address + offset - load.offset)
    return None


def site_at(elf: ElfFile, address: int) -> Site | None:
    """What is at a virtual address: the instruction pointer less the file's load address."""
    if (machine := str(elf.architecture)) not in MACHINES:
        return None
    try:
        decoder = decoder_for(machine)
        code = elf.read_up_to(address, decoder.LONGEST)
    except (BadElfError, ImportError):
        return None
    instruction = next(iter(decoder.decode(code, address)), None)
    if instruction is None or decoder.flow_of(instruction) == ControlFlow.INVALID:
        return None
    features = tuple(features_for(machine).in_order(decoder.needs_of(instruction)))
    return Site(address, decoder.spell(instruction), function_name(elf, address), features, machine)


def function_name(elf: ElfFile, address: int) -> str:
    extent = UnwindTable(elf).extent(address)
    try:
        name = _symbol_at(elf, address, extent[0] if extent else None)
    except (BadElfError, LimitError):
        name = None
    if name:
        return demangle(name)
    return f"the function at {extent[0]:#x}" if extent else f"the code at {address:#x}"


def _symbol_at(elf: ElfFile, address: int, start: int | None) -> bytes | None:
    symbols = elf.full_symbols()
    if start is None:
        symbol = symbols.containing(address)
        return symbol.name if symbol else None
    found = (*symbols.at(start), *elf.symbols.at(start))
    return next((each.name for each in found if each.name and each.size), None)
