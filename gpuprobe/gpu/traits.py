"""What one file has to do with GPUs. Each trait is read when first asked for."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.sections import SHT_NOBITS, Section
from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia import runtime
from gpuprobe.model.version import Version

if TYPE_CHECKING:
    from gpuprobe.gpu.nvidia.kernels import Kernels
    from gpuprobe.model.rocm import Bundles


class Traits:
    """What one file has to do with GPUs. No trait raises: `unread` says what damage hides."""

    def __init__(self, elf: ElfFile) -> None:
        self.elf = elf
        self.name = elf.soname or elf.path.rpartition("/")[2]
        self.nvidia = libraries.is_listed(self.name, "nvidia")
        self.amd = libraries.is_listed(self.name, "rocm")
        self.is_vendor_library = self.nvidia or self.amd
        self.shared_runtime = self.nvidia and libraries.stem(self.name) == "libcudart"
        self.unread: str | None = None

    @cached_property
    def _sections(self) -> dict[str, Section]:
        try:
            return self.elf.sections
        except BadElfError:
            return {}

    @property
    def code_size(self) -> int:
        """Of its GPU code, for either vendor."""
        found = self._sections.get(".nv_fatbin") or self._sections.get(".hip_fatbin")
        return found.size if found else 0

    @cached_property
    def uses_cuda(self) -> bool:
        kernels = ".nv_fatbin" in self._sections or "__nv_relfatbin" in self._sections
        nvidia = (name for name in self.elf.needed if libraries.is_listed(name, "nvidia"))
        linked = any(not libraries.is_listed(name, "instruments") for name in nvidia)
        return kernels or linked or self.static_runtime

    @cached_property
    def uses_rocm(self) -> bool:
        linked = any(libraries.is_listed(name, "rocm") for name in self.elf.needed)
        return linked or ".hip_fatbin" in self._sections

    @cached_property
    def static_runtime(self) -> bool:
        try:
            return not self.shared_runtime and runtime.has_static_runtime(
                self.elf, nvidia=self.nvidia
            )
        except BadElfError:
            return False

    @cached_property
    def runtime_version(self) -> Version | None:
        """Of the runtime that it is, or that it has linked in."""
        try:
            if self.shared_runtime:
                return runtime.shared_runtime_version(self.elf)
            stored = runtime.stored_version(self.elf) if self.static_runtime else None
        except BadElfError:
            return libraries.cuda_of_name(self.name)
        return stored or (self.toolkit if self.static_runtime else None)

    @cached_property
    def kernels(self) -> Kernels | None:
        """None where they cannot be read, and `unread` then says why."""
        from gpuprobe.gpu.nvidia.fatbin import DamagedFatBinaryError
        from gpuprobe.gpu.nvidia.kernels import read_kernels

        try:
            if self.elf.sections or not self._registers_kernels():
                return read_kernels(self.elf)
            self.unread = "it has no section headers to find its fat binary by"
        except DamagedFatBinaryError as error:
            self.unread = f"its fat binary {error}"
        except BadElfError as error:
            self.unread = f"it {error.reason}"
        return None

    def _registers_kernels(self) -> bool:
        return self.static_runtime or b"__cudaRegisterFatBinary" in self.elf.strings

    @cached_property
    def toolkit(self) -> Version | None:
        """The release that compiled its kernels, where they say so."""
        from gpuprobe.gpu.nvidia.kernels import toolkit_of

        try:
            return toolkit_of(self.elf, self.kernels) if self.kernels else None
        except BadElfError:
            return None

    @cached_property
    def bundles(self) -> tuple[Bundles, ...] | None:
        """Its kernels for AMD's GPUs. None where they cannot be read: `unread` says why."""
        from gpuprobe.gpu.amd.bundles import UnreadableError, read_bundles

        try:
            section = self.elf.sections.get(".hip_fatbin")
            if section and section.kind != SHT_NOBITS:
                return read_bundles(self.elf.source, section.offset, section.size)
            if section:
                self.unread = "its offload bundles have been taken out of it"
            elif not self.elf.sections and b"__hipRegisterFatBinary" in self.elf.strings:
                self.unread = "it has no section headers to find its offload bundles by"
            else:
                return ()
        except UnreadableError as error:
            self.unread = str(error)
        except BadElfError as error:
            self.unread = f"it {error.reason}"
        return None


class TraitsByFile(dict[ElfFile, Traits]):
    """The traits of each file, made when they are first asked for."""

    def __missing__(self, elf: ElfFile) -> Traits:
        self[elf] = Traits(elf)
        return self[elf]
