"""All that the evaluator asks of the world: the dynamic loader, the module finder, the disk."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Load, Missing, Undefined
from gpuprobe.loader.verdict import is_refused, lacks_only_driver
from gpuprobe.model.importance import Caveat
from gpuprobe.pyimport.finder import Finder
from gpuprobe.pyimport.outline import Outline
from gpuprobe.pyimport.sources import Sources

# <bits/dlfcn.h>
RTLD_LAZY, RTLD_NOW, RTLD_GLOBAL = 0x1, 0x2, 0x100
_MOST_MESSAGES = 256


class Opened(NamedTuple):
    """The outcome of a `dlopen`. The evaluator never looks inside a `Load` or a `Process`."""

    path: str
    """The file, or the bare name where no file was found."""
    load: Load
    process: Process
    refused: bool = False
    lacks_driver: bool = False
    needed: Sequence[str] = ()
    messages: tuple[str, ...] = ()
    """Where it is known, the loader's message is one of these."""


@dataclass(frozen=True)
class Effects:
    """The world of one build. What cannot be read is added to `caveats`."""

    finder: Finder
    sources: Sources
    opener: Callable[[Process, str, bool | str, bool, bool], tuple[Load, Process]]
    """Loads a path into a process, as `Processes.open` does."""
    own: tuple[str, ...]
    """The build's folders, each ending in a slash."""
    standard_modules: Sequence[str]
    """The interpreter's `lib-dynload`, where what its modules need is at hand too."""
    damaged: Mapping[str, Collection[str]]
    """For each package that has lost an extension module, the names of all its compiled ones."""

    def dlopen(self, process: Process, path: str, imported: bool | str, mode: int) -> Opened:
        lazy, globally = bool(mode & RTLD_LAZY), bool(mode & RTLD_GLOBAL)
        load, after = self.opener(process, path, imported, lazy, globally)
        path = load.root.path if load.root and "/" not in path else path
        needed = load.root.elf.needed if load.root and load.root.elf else ()
        lacks_driver = any(map(lacks_only_driver, load.failures))
        return Opened(path, load, after, is_refused(load), lacks_driver, needed, _messages(load))

    def system_library(self, process: Process, pattern: str) -> str | None:
        """The first name that fits, of those that the loader can find."""
        return process.complete(pattern, process.program) if process.program else None

    def lacks_library(self, process: Process, stem: str) -> bool:
        """Whether the host surely has no library of that stem, such as "ssl"."""
        listable = process.program is not None and not process.search.system.described
        return listable and not process.complete(f"lib{stem}[.-]*", process.program)

    def libraries(self, words: Iterable[str], site: str, package: str) -> list[str]:
        """A package's libraries that these strings may name, each file once."""
        found = self.sources.matching(words, site, package, self.finder.gone)
        return list({self.finder.fs.real(path): path for path in reversed(found)}.values())[::-1]

    def compiled_imports(self, extension: str) -> list[str]:
        """The modules that an extension module may import."""
        # Finding the names is slow, so it is done only for a package that has lost a module.
        names = self.sources.dotted_names(extension, self.damaged) if self.damaged else ()
        return [name for name in names if name in self.damaged[name.partition(".")[0]]]

    def read_source(self, path: str, caveats: set[Caveat]) -> Outline:
        outline = self.sources.outline(path)
        caveats.update(self.sources.read_caveats(path))
        return outline


def _messages(load: Load) -> tuple[str, ...]:
    """In glibc's words (elf/dl-load.c, elf/dl-lookup.c), and none where they are not known."""
    messages = []
    for failure in load.failures:
        if isinstance(failure, Missing) and not failure.passed_over:
            words = "cannot open shared object file: No such file or directory"
            messages.append(f"{failure.name}: {words}")
        elif isinstance(failure, Undefined) and len(failure.immediate) <= _MOST_MESSAGES:
            for name, node in failure.immediate:
                symbol = os.fsdecode(name) + (f", version {node}" if node else "")
                messages.append(f"{failure.requester.path}: undefined symbol: {symbol}")
        else:
            return ()
    return tuple(messages)
