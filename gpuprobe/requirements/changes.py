"""Which native files of two builds differ, and which exports the new one has lost."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.source import Source
from gpuprobe.elf.symbols import STB_GLOBAL
from gpuprobe.loader.binding import satisfies
from gpuprobe.model.difference import ChangedFile, FileChanges, RemovedExports
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.renaming import Renaming
from gpuprobe.requirements.contents import Side, differing_parts, same_bytes
from gpuprobe.requirements.pairs import pair_up
from gpuprobe.resolve.builds import Opened

# What linkers export of their own accord, some versions and not others.
_LINKER_SYMBOLS = frozenset({b"_init", b"_fini", b"_end", b"_edata", b"__bss_start"})


class _NativeFiles:
    """A build's native files by their names in it: one name for each, and no link if possible."""

    def __init__(self, opened: Opened) -> None:
        parts = [each for each in opened.parts() if not each.background or each is opened]
        self.folders = tuple(folder for each in parts for folder in each.build.outputs)
        self.fs, self._store = opened.caches.fs, opened.caches.store
        short = Renaming(dict.fromkeys(opened.folders, ""))
        paths = [file.path for each in parts for file in each.caches.files(each.build)]
        distinct: dict[str, str] = {}
        for path in sorted(paths, key=lambda each: (self.fs.is_link(each), each)):
            distinct.setdefault(self.fs.real(path), path)
        self.paths: dict[str, str] = {}
        for path in distinct.values():
            name = short(opened.rename(path))
            self.paths[path if name in self.paths else name] = path
        files = filter(None, map(self.elf, self.paths))
        self.by_soname = {elf.soname or os.path.basename(elf.path): elf for elf in files}

    def elf(self, name: str) -> ElfFile | None:
        content = self._store.open(self.paths[name])
        return content if isinstance(content, ElfFile) else None


def file_changes(old_build: Opened, new_build: Opened) -> FileChanges:
    old, new = _NativeFiles(old_build), _NativeFiles(new_build)
    pairs = pair_up(old.paths, new.paths)
    changed, exports, gaps, same = [], [], [], 0
    for name in sorted(old.paths):
        successor = pairs.get(name)
        try:
            parts = _parts(old, name, new, successor) if successor else None
            if successor and parts:
                changed.append(ChangedFile(name, successor, parts))
            if parts == ():
                same += 1
            elif elf := old.elf(name):
                after = new.elf(successor) if successor else None
                if symbols := tuple(_lost_exports(elf, after, new)):
                    exports.append(RemovedExports(name, symbols))
        except BadElfError as error:
            gaps.append(NotChecked(f"the contents of {name}", f"one of the two {error.reason}"))
    return FileChanges(
        tuple(changed),
        tuple(sorted(new.paths.keys() - set(pairs.values()))),
        tuple(sorted(old.paths.keys() - pairs.keys())),
        tuple(exports),
        same,
        tuple(gaps),
    )


def _parts(old: _NativeFiles, name: str, new: _NativeFiles, successor: str) -> tuple[str, ...]:
    before, after = old.elf(name), new.elf(successor)
    if before and after:
        return differing_parts(Side(before, old.folders), Side(after, new.folders))
    files = ((old.paths[name], old.fs), (new.paths[successor], new.fs))
    sources = [Source(path, fs) for path, fs in files if fs.is_file(path)]
    same = same_bytes(*sources) if len(sources) == 2 else not sources
    return () if same else ("contents",)


def _lost_exports(
    before: ElfFile, after: ElfFile | None, new: _NativeFiles
) -> Iterator[tuple[str, str | None]]:
    """An export that moved to a library which the new one needs is still found through it."""
    if before.executable:
        return
    nodes = set(map(os.fsencode, before.symbols.nodes.values()))
    exports = before.symbols.exports
    wanted = {
        (name, each.node)
        for name in exports.keys() - nodes - _LINKER_SYMBOLS
        if not name.startswith(b"__hip_cuid_")  # A hash of each HIP file's path and flags.
        for each in exports[name]
    }
    kept: set[bytes] = set()
    for provider in _with_needed([after] if after else [], new):
        found = provider.symbols.find({name for name, _ in wanted})
        kept.update(found)
        wanted = {
            (n, node) for n, node in wanted if n not in found or not satisfies(found[n], node)
        }
    # Inline functions and templates come last: their users mostly have copies of their own.
    lost = {
        (exports[name][0].binding != STB_GLOBAL, name, node or "" if name in kept else "")
        for name, node in wanted
    }
    yield from ((os.fsdecode(name), node or None) for _, name, node in sorted(lost))


def _with_needed(roots: Iterable[ElfFile], files: _NativeFiles) -> list[ElfFile]:
    found = list(roots)
    for elf in found:
        needed = dict.fromkeys(filter(None, map(files.by_soname.get, elf.needed)))
        found += [each for each in needed if each not in found]
    return found
