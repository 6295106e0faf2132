"""The CUDA runtime, shared or linked statically, and its version."""

from collections import Counter

from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import EM_X86_64, PF_X
from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia.constants import read_only_data, search
from gpuprobe.model.version import Version

_RUNTIME_IMPORTS = frozenset({b"mkfifo", b"shm_open", b"shmget", b"dlopen"})
_MOST_CODE = 2 << 20
"""The runtime has 0.5 MB of code, and the linker puts it after the file's own."""


def has_static_runtime(elf: ElfFile, *, nvidia: bool) -> bool:
    """What the runtime imports marks it well enough in one of `nvidia`'s own libraries."""
    if not elf.dynamic or any(libraries.stem(name) == "libcudart" for name in elf.needed):
        return False
    if b"mkfifo\0" not in elf.strings:  # Nearly every file ends here.
        return False
    imports = elf.symbols.import_names
    if not imports >= _RUNTIME_IMPORTS or b"__cudaRegisterFatBinary" in imports:
        return False
    # Kernels that are registered, with no runtime from outside.
    if nvidia or ".nvFatBinSegment" in elf.sections:
        return True
    return any(search(elf, rb"/cudart\.shm\.", read_only_data(elf)))


def shared_runtime_version(elf: ElfFile) -> Version | None:
    """The release of a libcudart; only its major where the file tells no more."""
    named = libraries.cuda_of_name(elf.soname or elf.path)
    if named and libraries.knows_minor(named):
        return named
    found = libraries.file_version(elf.real_path) or stored_version(elf)
    return libraries.short(found) if found and (not named or found.major == named.major) else named


def stored_version(elf: ElfFile) -> Version | None:
    """The number that the runtime's code stores for cudaRuntimeGetVersion, in two places."""
    code = [(each.offset, each.file_size) for each in elf.loads if each.flags & PF_X]
    if text := elf.sections.get(".text"):
        code = [(text.offset, text.size)]
    if elf.architecture.machine != EM_X86_64 or not code:
        return None
    offset, size = code[-1]
    tail = [(offset + max(0, size - _MOST_CODE), min(size, _MOST_CODE))]
    # mov dword [rdi], imm32
    stores = (int.from_bytes(m[1], "little") for m in search(elf, rb"(?s)\xc7\x07(..)\0\0", tail))
    counts = Counter(value for value in stores if _is_cuda_version(value))
    repeated = [value for value, count in counts.items() if count > 1]
    return decode_cuda(repeated[0]) if len(repeated) == 1 else None


def decode_cuda(value: int) -> Version | None:
    """CUDART_VERSION: 12040 is 12.4."""
    return Version(f"{value // 1000}.{value % 1000 // 10}") if _is_cuda_version(value) else None


def _is_cuda_version(value: int) -> bool:
    return 7000 <= value < 30000 and value % 10 == 0 and value % 1000 < 200
