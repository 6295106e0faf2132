"""The kernels that rocBLAS and hipBLASLt keep in a folder beside them, in files for each processor.

Source: tensile_host.cpp in each of the two.
"""

import os
import re
from collections.abc import Iterator, Mapping

from gpuprobe.fs.base import FileSystem
from gpuprobe.gpu.amd.bundles import UnreadableError
from gpuprobe.model.rocm import GENERIC, PROCESSOR, target_names

LIBRARIES = ("librocblas", "libhipblaslt")
_FOLDERS = (
    "../../Tensile/library",
    "library",
    "../{}/library",
    "../Tensile/library",
    "{}/library",
)
_NAME = rf"({GENERIC}|{PROCESSOR})"
_ENDING = r"\.(?:dat|yaml)(?:\.zlib)?"


def tensile_targets(
    fs: FileSystem, library: str, path: str, environment: Mapping[str, str]
) -> tuple[str, list[str]]:
    """The folder of the library with that stem at `path`, and the processors that it serves."""
    name = library.removeprefix("lib")
    variable = f"{name.upper()}_TENSILE_LIBPATH"
    folder = environment.get(variable) or next(filter(fs.is_dir, _folders(fs, name, path)), "")
    if not (folder.startswith("/") and fs.is_listable(folder)):
        where = f"{variable} names no folder" if folder else f"it has no {name}/library beside it"
        raise UnreadableError(f"{where}, to tell which GPUs it has kernels for")
    found = _served(fs, folder)
    for entry in fs.names(folder):
        # The library enters a folder that is named for the processor, and then looks nowhere else.
        if (match := re.match(_NAME, entry)) and fs.is_dir(f"{folder}/{entry}"):
            found -= {entry}
            found |= {match[1]} & _served(fs, f"{folder}/{entry}")
    return fs.real(folder), target_names(found)


def _folders(fs: FileSystem, name: str, path: str) -> Iterator[str]:
    for own in dict.fromkeys(map(os.path.dirname, (path, fs.real(path)))):
        yield from (f"{own}/{each.format(name)}" for each in _FOLDERS)
        # Debian's has the release in its path.
        yield from (f"{own}/{name}/{release}/library" for release in fs.names(f"{own}/{name}"))


def _served(fs: FileSystem, folder: str) -> set[str]:
    names = fs.names(folder)
    patterns = [rf"TensileLibrary_(?:lazy_)?{_NAME}{_ENDING}"]
    if any(re.fullmatch(f"TensileLibrary{_ENDING}", each) for each in names):
        patterns.append(rf".*?{_NAME}.*\.(?:co|hsaco)")  # One index serves all that has code.
    matches = (re.fullmatch(pattern, each) for pattern in patterns for each in names)
    return {match[1] for match in matches if match}
