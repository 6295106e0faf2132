"""How an image's searches would end under another runtime. Only the searches that a runtime can
change are made again, which costs a small part of a second resolution."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from gpuprobe.gpu.nvidia.driver_names import is_driver_library
from gpuprobe.gpu.records import DriverSearch
from gpuprobe.loader.records import Found, Loaded, Missing, Refused, Via
from gpuprobe.loader.search import Search
from gpuprobe.model.container import Container
from gpuprobe.resolve.gpu.driver_libraries import DriverLibraryClassifier
from gpuprobe.resolve.gpu.driver_searches import DriverSearches
from gpuprobe.resolve.gpu.users import GpuFiles
from gpuprobe.resolve.target import Target


class OtherRuntime:
    """A resolved build, in another container of its image."""

    def __init__(self, files: GpuFiles, target: Target) -> None:
        assert target.host.container
        self.host, self.container = target.host, target.host.container
        self._files, self._resolution = files, files.resolution
        system = target.system(self._resolution.build)
        self._search = cache(lambda own: Search(system, own.runtime, own.environment))

    def driver_searches(self, *, weighed: bool) -> Sequence[DriverSearch]:
        """Only if they are `weighed` is it learnt how much each file matters, which is slow."""
        classifier = DriverLibraryClassifier(replace(self._resolution, host=self.host))
        return DriverSearches(self._files, (self._find, classifier), weighed=weighed).gather()[0]

    def lost(self) -> Iterator[Missing]:
        """Libraries that the loader's cache leads to here, and that nothing leads to there."""
        if _is_rebuilt(self.container) == _is_rebuilt(self._resolution.host.container):
            return
        for (_, loaded), *_ in self._resolution.files.values():
            asker = loaded.parent
            cached = loaded.via is Via.CACHE and not is_driver_library(loaded.name)
            known = cached and asker is not None and asker.elf in self._resolution.files
            if known and asker and isinstance(found := self._find(asker, loaded.name), Missing):
                yield found

    def _find(self, file: Loaded, name: str) -> Found | Missing | Refused:
        assert file.elf
        loads = self._resolution.files[file.elf]
        entry = next((entry for entry, each in loads if each is file), loads[0][0])
        process = self._resolution.process_of(entry)
        # What a package opens by its path beforehand is there under any runtime.
        held = process.find(name, file) if process.has(name) else None
        if isinstance(held, Found) and held.via in (Via.PATH, Via.PRELOAD):
            return held
        return self._search(process.search).find(name, file, process.program)


def _is_rebuilt(container: Container | None) -> bool:
    return container is not None and container.cache_folders is not None
