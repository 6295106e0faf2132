"""What each native file is: a program, an extension module or a library."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.soname import is_library_name
from gpuprobe.loader.assumed import is_python_api
from gpuprobe.model.build import Layout, NativeFile
from gpuprobe.pyimport.finder import is_tagged
from gpuprobe.resolve.entry import EntryKind
from gpuprobe.resolve.processes import Processes


def files_by_kind(
    processes: Processes, is_imported: Callable[[str, str, str], bool]
) -> dict[EntryKind, list[NativeFile]]:
    """`is_imported(site, package, path)` searches a package's sources for an import of a file."""
    kinds: dict[EntryKind, list[NativeFile]] = {kind: [] for kind in EntryKind}
    sites = processes.build.main_sites
    for file in _distinct_files(processes):
        kind = _kind(processes, file, is_imported)
        if kind is EntryKind.EXTENSION and not file.site:
            file = NativeFile(
                file.path, next((s for s in sites if file.path.startswith(f"{s}/")), None)
            )
        kinds[kind].append(file)
    return kinds


def _distinct_files(processes: Processes) -> Iterator[NativeFile]:
    """One name for each file in a folder: its SONAME, rather than a link for the linker."""
    distinct: dict[object, NativeFile] = {}
    for file in processes.files:
        content = processes.system.open(file.path)
        script = isinstance(content, BadElfError) and content.defect is Defect.LINKER_SCRIPT
        if script and processes.build.layout is not Layout.FILE:
            continue
        folder, name = os.path.split(file.path)
        key = (folder, content) if content and not is_tagged(name) else file.path
        if key not in distinct or (isinstance(content, ElfFile) and content.soname == name):
            distinct[key] = file
    return iter(distinct.values())


def _kind(
    processes: Processes, file: NativeFile, is_imported: Callable[[str, str, str], bool]
) -> EntryKind:
    folder, name = os.path.split(file.path)
    elf = processes.system.open(file.path)
    if not isinstance(elf, ElfFile):
        if not is_library_name(name):
            return EntryKind.PROGRAM
        return EntryKind.EXTENSION if is_tagged(name) else EntryKind.LIBRARY
    if not is_library_name(name):
        return EntryKind.PROGRAM if elf.executable or elf.interpreter else EntryKind.LIBRARY
    if elf.executable and elf.interpreter and not file.site and folder.endswith("/bin"):
        return EntryKind.PROGRAM
    stem = os.fsencode(name.removesuffix(".so"))
    inits = [b"PyInit_" + stem, b"PyModExport_" + stem]
    if not is_tagged(name) and not (name.endswith(".so") and exports(elf, inits)):
        return EntryKind.LIBRARY
    # setuptools tags every library that it builds, also those that `ctypes` opens.
    module = (
        _spells(elf, b"PyInit_")
        or _spells(elf, b"PyModExport_")
        or name[name.index(".") :] not in processes.suffixes
        or (file.site and file.package and is_imported(file.site, file.package, file.path))
    )
    return EntryKind.EXTENSION if module else EntryKind.LIBRARY


def _spells(elf: ElfFile, part: bytes) -> bool:
    try:
        return part in elf.strings
    except BadElfError:
        return False


def exports(elf: object, names: list[bytes]) -> bool:
    try:
        return isinstance(elf, ElfFile) and bool(elf.symbols.find(names))
    except BadElfError:
        return False


def uses_python(elf: ElfFile) -> bool:
    try:
        return any(is_python_api(each.name) for each in elf.symbols.imports.values())
    except BadElfError:
        return False
