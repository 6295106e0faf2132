"""What each native file is: a program, an extension module or a library."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader.assumed import is_python_api
from gpuprobe.model.build import Inventory, Layout, NativeFile
from gpuprobe.packages.metadata import is_library_name
from gpuprobe.pyimport.finder import is_tagged
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.entry import EntryKind
from gpuprobe.resolve.processes import Processes


class Kinds:
    def __init__(self, caches: Caches, build: Inventory, processes: Processes) -> None:
        self._caches, self._build, self._processes = caches, build, processes
        self._system = processes.system

    def sort(self) -> dict[EntryKind, list[NativeFile]]:
        kinds: dict[EntryKind, list[NativeFile]] = {kind: [] for kind in EntryKind}
        for file in self._distinct_files():
            kind, file = self._classify(file)
            kinds[kind].append(file)
        return kinds

    def _distinct_files(self) -> Iterator[NativeFile]:
        """One name for each file in a folder: its SONAME, rather than a link for the linker."""
        distinct: dict[object, NativeFile] = {}
        for file in self._build.files:
            content = self._system.open(file.path)
            script = isinstance(content, BadElfError) and content.defect is Defect.LINKER_SCRIPT
            if script and self._build.layout is not Layout.FILE:
                continue
            folder, name = os.path.split(file.path)
            key = (folder, content) if content and not is_tagged(name) else file.path
            if key not in distinct or (isinstance(content, ElfFile) and content.soname == name):
                distinct[key] = file
        return iter(distinct.values())

    def _classify(self, file: NativeFile) -> tuple[EntryKind, NativeFile]:
        folder, name = os.path.split(file.path)
        elf = self._system.open(file.path)
        if not is_library_name(name) or (
            isinstance(elf, ElfFile)
            and elf.executable
            and elf.interpreter
            and not file.site
            and folder.endswith("/bin")
        ):
            runs = not isinstance(elf, ElfFile) or elf.executable or elf.interpreter
            return EntryKind.PROGRAM if runs else EntryKind.LIBRARY, file
        if not is_tagged(name) and not (isinstance(elf, ElfFile) and _starts_module(elf, name)):
            return EntryKind.LIBRARY, file
        if isinstance(elf, ElfFile) and self._is_only_named_like_a_module(file, elf):
            return EntryKind.LIBRARY, file
        site = file.site or next(
            (s for s in self._build.sites[:1] if file.path.startswith(f"{s}/")), None
        )
        return EntryKind.EXTENSION, NativeFile(file.path, site)

    def _is_only_named_like_a_module(self, file: NativeFile, elf: ElfFile) -> bool:
        """setuptools tags every library that it builds, also those that `ctypes` opens."""
        name = os.path.basename(file.path)
        if _spells(elf, b"PyInit_") or _spells(elf, b"PyModExport_"):
            return False
        return name[name.index(".") :] in self._processes.suffixes and not self._is_imported(file)

    def _is_imported(self, file: NativeFile) -> bool:
        sources = self._caches.sources
        return bool(
            file.site
            and file.package
            and sources.importing(file.site, file.package, file.path, by_string=False)
        )


def _starts_module(elf: ElfFile, name: str) -> bool:
    return name.endswith(".so") and exports(elf, [b"PyInit_" + os.fsencode(name[:-3])])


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
