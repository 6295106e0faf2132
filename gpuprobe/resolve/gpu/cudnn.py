"""The parts of cuDNN, which open one another by name and so may come from two installations."""

from collections.abc import Iterator
from contextlib import suppress

from gpuprobe.elf.errors import BadElfError
from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia import components
from gpuprobe.gpu.records import Disagreement, Part
from gpuprobe.loader.records import Found, Loaded
from gpuprobe.model.cuda import CUDNN
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.gpu.users import Depth, GpuFile, GpuFiles


def open_part(files: GpuFiles, within: GpuFile, opener: Loaded, part: str) -> Loaded | None:
    """As cuDNN does it: by its own full version, then by its minor, then by its major."""
    version = libraries.file_version(files.fs.real(opener.path)) or libraries.number(opener.name)
    numbers = version.text.split(".")[:3] if version else []
    process = files.resolution.process_of(within.entry)
    for length in range(len(numbers), 0, -1):
        found = process.find(f"{part}.so.{'.'.join(numbers[:length])}", opener)
        if isinstance(found, Found):
            return Loaded(f"{part}.so.{numbers[0]}", found.path, found.content, found.via, None)
    return None


def split_cudnn(files: GpuFiles) -> Iterator[Disagreement]:
    for front in files.vendors:
        with suppress(BadElfError):
            split = front.traits.name.startswith("libcudnn.so") and _split(files, front)
            if split and files.importance(front, Depth.USE) is not Importance.SECONDARY:
                yield split


def _split(files: GpuFiles, front: GpuFile) -> Disagreement | None:
    """The parts compare their versions with the first one's. The front's own does not count."""
    core: Part | None = None
    others = []
    openers = [(front.loaded, front.traits.elf, front.traits.name)]
    for opener, opener_elf, soname in openers:
        for stem in components.cudnn_parts(soname):
            loaded = open_part(files, front, opener, stem)
            if loaded is None or loaded.elf is None:
                continue
            openers.append((loaded, loaded.elf, loaded.name))
            part = Part(loaded.path, components.library_version(CUDNN, loaded.elf), loaded.via)
            core = core or part
            if _differs(files, part, core) and components.mentions(opener_elf, stem):
                others.append(part)
    return Disagreement(core, tuple(others)) if core and others else None


def _differs(files: GpuFiles, part: Part, core: Part) -> bool:
    if part.version and core.version:
        return part.version[:3] != core.version[:3]
    return not files.are_beside(part.file, core.file)
