"""What the file is that a search for one of the driver's libraries ends at."""

from os.path import dirname

from gpuprobe.elf.file import ElfFile
from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia import stubs
from gpuprobe.gpu.records import DriverSearch, Reached
from gpuprobe.loader.records import Assumed, Found, Loaded, Missing, Refused, Via
from gpuprobe.model.driver_stack import LIBCUDA
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER
from gpuprobe.resolve.resolution import Resolution


class DriverLibraryClassifier:
    """Tells the host's driver from a stub, a copy and a placeholder."""

    def __init__(self, resolution: Resolution) -> None:
        self._resolution, self._fs = resolution, resolution.fs
        self._driver, self._container = resolution.host.driver, resolution.host.container
        paths = (each.get("LD_LIBRARY_PATH", "") for each in resolution.build.wrapped.values())
        self.wrapped = {each.rstrip("/") for each in ":".join(paths).split(":") if each}
        """The folders that the build's wrappers put on LD_LIBRARY_PATH."""

    def judge(
        self, requester: Loaded | None, name: str, result: Found | Missing | Refused
    ) -> DriverSearch:
        """The search, without the files that make it."""
        return self._end(requester, name, result)._replace(container=self._container)

    def _end(
        self, requester: Loaded | None, name: str, result: Found | Missing | Refused
    ) -> DriverSearch:
        if isinstance(result, Missing):
            return DriverSearch(name, Reached.NOTHING, (), searched=result.searched)
        path, via = result.path, result.via
        built_in = via in (Via.RPATH, Via.RUNPATH, Via.PATH) or dirname(path) in self.wrapped
        found = DriverSearch(name, Reached.DRIVER, (), path, via, built_in)
        if isinstance(result, Refused):
            return found._replace(reached=Reached.PLACEHOLDER, reason=result.reason)
        if isinstance(result.content, Assumed):
            if self._is_absent(name, result):
                return DriverSearch(name, Reached.NOTHING, (), reason=f"has no {name}")
            return found
        if stubs.is_stub(result.content):
            return self._stub(requester, found)
        # The host's NVML need not lie beside its libcuda, so only one that is shipped is a copy.
        stem = libraries.stem(name)
        own = self._container is not None or path.startswith(self._resolution.build.inside)
        shipped = stem == "libnvidia-ml" and own
        if not shipped and (stem != "libcuda" or self._is_hosts(result)):
            return found
        return found._replace(
            reached=Reached.COPY,
            version=stubs.driver_version(result.content),
            compatibility=stubs.forward_compatibility(result.content),
        )

    def _stub(self, requester: Loaded | None, found: DriverSearch) -> DriverSearch:
        """Judged by what a GPU host would meet, where this one does not show it."""
        if requester is None or (self._driver and self._driver.folder):
            return found._replace(reached=Reached.STUB)
        for folder, via in self._resolution.own_search_path(requester):
            if folder == NIXOS_DRIVER_FOLDER:
                if found.built_in:
                    return DriverSearch(found.name, Reached.DRIVER, ())
                break
            # A stub on LD_LIBRARY_PATH, as a builder's tests have, hides the build's own.
            content = self._resolution.caches.store.open(path := f"{folder}/{found.name}")
            if self._driver is None and isinstance(content, ElfFile) and stubs.is_stub(content):
                return found._replace(reached=Reached.STUB, path=path, via=via, built_in=True)
        return found._replace(reached=Reached.STUB)

    def _is_absent(self, name: str, result: Found) -> bool:
        """Whether the host's driver lacks the name, as WSL's does libnvidia-ml.so."""
        driver = self._driver
        if driver and driver.lacks(name):
            return True
        if not (driver and driver.folder and self._resolution.host.live) or driver.compat:
            return False
        if self._container:  # The files at hand are the image's.
            return False
        return self._fs.is_dir(driver.folder) and not self._fs.exists(result.path)

    def _is_hosts(self, result: Found) -> bool:
        """Whether a real library is the one that the host's driver installed, or stands for."""
        if self._resolution.options.sysroot is not None:
            return False
        folder = self._driver.folder if self._driver else None
        if folder and self._fs.real(result.path) == self._fs.real(f"{folder}/{LIBCUDA}"):
            return True
        # With --driver, the copy that this machine has stands for the one that was named.
        system = result.via in (Via.CACHE, Via.DEFAULT) or NIXOS_DRIVER_FOLDER in result.path
        return system and self._resolution.options.driver is not None
