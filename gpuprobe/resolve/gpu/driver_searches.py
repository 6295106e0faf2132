"""Where a build's loader ends up when it looks for the driver's libraries."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia.driver_names import is_driver_library
from gpuprobe.gpu.records import DriverConsumer, DriverSearch, Reached
from gpuprobe.loader.records import Found, Load, Loaded, Missing, Refused
from gpuprobe.model.build import Installer, Layout
from gpuprobe.model.driver_stack import LIBCUDA
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.gpu.driver_libraries import DriverLibraryClassifier
from gpuprobe.resolve.gpu.users import Depth, GpuFiles

_RUNTIME = "libcudart"
_HAVE_STUBS = ("libcuda", "libnvidia-ml")
_Find = Callable[[Loaded, str], Found | Missing | Refused]


class _Request(NamedTuple):
    """One file's need of a driver library, by DT_NEEDED or by name, and where its search ends."""

    entry: EntryPoint
    requester: Loaded
    by_name: bool
    end: DriverSearch


class DriverSearches:
    """Every search that the files of a build make for a library of the driver."""

    def __init__(
        self,
        files: GpuFiles,
        elsewhere: tuple[_Find, DriverLibraryClassifier] | None = None,
        *,
        weighed: bool = True,
    ) -> None:
        """`elsewhere` makes and judges the same searches on another host, which has a driver."""
        self._files = files
        self._resolution = files.resolution
        self._driver = files.resolution.host.driver
        self._elsewhere, self._weighed = elsewhere is not None, weighed
        self._find, self._classifier = elsewhere or (
            files.resolution.open_by_name,
            DriverLibraryClassifier(files.resolution),
        )
        self._has_driver = self._elsewhere or self._driver is not None
        self._ends: dict[tuple[Loaded, str], DriverSearch] = {}

    def gather(self) -> tuple[tuple[DriverSearch, ...], tuple[DriverConsumer, ...]]:
        """One search for each name and each end that it comes to; and the files of a Nix output
        that would not find the driver on NixOS."""
        alike: dict[tuple[str, Reached, str, bool], list[_Request]] = {}
        off_nixos: list[_Request] = []
        for entry in self._resolution.entries:
            requests = list(self._requests(entry))
            for request in requests:
                end = request.end
                unfound = request.by_name and end.reached is Reached.NOTHING
                if not (unfound and self._is_loaded_by_other(request)):
                    key = (end.name, end.reached, end.path, end.built_in)
                    alike.setdefault(key, []).append(request)
            off_nixos += self._off_nixos(requests)
        searches = (
            each[0].end._replace(consumers=self._consumers(each)) for each in alike.values()
        )
        return (*searches, *self._from_python()), self._consumers(off_nixos, ask=True)

    def _from_python(self) -> Iterator[DriverSearch]:
        """What a package opens through ctypes, where a runtime decides whether that is found."""
        if self._elsewhere or not self._resolution.host.container:
            return
        for entry in self._resolution.entries:
            name, answer, root = os.path.basename(entry.path), entry.answer, entry.load.root
            if not (answer and answer.chain and is_driver_library(name)):
                continue
            content = root and (root.elf or root.stand_in)
            found = (Found(root.path, content, root.via),) if root and content else ()
            missed = (each for each in entry.load.failures if isinstance(each, Missing))
            for result in found or missed:
                minor = answer.level < Importance.ATTEMPTED
                consumer = DriverConsumer("", True, minor, answer.chain)
                consumer = consumer._replace(tried=answer.level is not Importance.REQUIRED)
                yield self._classifier.judge(None, name, result)._replace(consumers=(consumer,))

    def _requests(self, entry: EntryPoint) -> Iterator[_Request]:
        load = entry.load
        linked = False
        for loaded in load.link_map:
            for name in loaded.elf.needed if loaded.elf else ():
                if _is_drivers(name) and (result := self._linked(entry, loaded, name)):
                    linked = linked or (name == LIBCUDA and isinstance(result, Found))
                    yield _Request(entry, loaded, False, self._end(loaded, name, result))
        if not linked:
            for opener in self._openers(load.link_map, whole=not _unloaded(load)):
                yield _Request(entry, opener, True, self._end(opener, LIBCUDA))

    def _linked(self, entry: EntryPoint, loaded: Loaded, name: str) -> Found | Missing | None:
        """None for a file that the loader refuses, which is `bad-elf`."""
        if self._elsewhere:
            found = self._find(loaded, name)
            return None if isinstance(found, Refused) else found
        if library := entry.load.edges.get(loaded, {}).get(name):
            content = library.elf or library.stand_in
            return Found(library.path, content, library.via) if content else None
        result = self._resolution.open_by_name(loaded, name)
        return result if isinstance(result, Missing) else None

    def _openers(self, loaded: tuple[Loaded, ...], *, whole: bool = True) -> list[Loaded]:
        """The files with a CUDA runtime in them. Each of NVIDIA's libraries has one of its own,
        which finds the driver loaded if the build's runtime was there first. Unless the process
        is `whole`, that runtime may be among the libraries that did not load."""
        traits = [(each, self._files.traits[each.elf]) for each in loaded if each.elf]
        first = [
            each for each, t in traits if t.shared_runtime or (not t.nvidia and t.static_runtime)
        ]
        if first or not whole:
            return first
        return [
            each
            for each, t in traits
            if t.nvidia and not libraries.is_listed(t.name, "instruments") and t.static_runtime
        ]

    def _is_loaded_by_other(self, request: _Request) -> bool:
        """Whether a runtime in the same process finds the driver; a loaded one serves all."""
        if request.end.name != LIBCUDA or not self._has_driver:
            return False
        if _RUNTIME in _unloaded(request.entry.load):
            return True  # It may well, and that it is not seen is reported.
        openers = self._openers(tuple(request.entry.load.edges))
        ends = (self._end(each, LIBCUDA) for each in openers)
        return any(end.reached in (Reached.DRIVER, Reached.COPY) for end in ends)

    def _end(self, file: Loaded, name: str, linked: Found | Missing | None = None) -> DriverSearch:
        """Where the search ends: at what is `linked`, or else at what the file opens by name."""
        if (file, name) not in self._ends:
            result = linked or self._find(file, name)
            self._ends[file, name] = self._classifier.judge(file, name, result)
        return self._ends[file, name]

    def _off_nixos(self, requests: list[_Request]) -> list[_Request]:
        """Only where the host cannot show it: with a driver's folder known, the search did."""
        shown = self._driver and self._driver.folder
        wrapped = NIXOS_DRIVER_FOLDER in self._classifier.wrapped
        if self._resolution.build.layout is not Layout.NIX or shown or wrapped:
            return []
        lacking = [
            each
            for each in requests
            if NIXOS_DRIVER_FOLDER not in dict(self._resolution.own_search_path(each.requester))
        ]
        served = any(
            each.by_name and (each not in lacking or _RUNTIME in _unloaded(each.entry.load))
            for each in requests
        )
        return [each for each in lacking if not ((each.by_name and served) or each.end.built_in)]

    def _consumers(self, requests: list[_Request], ask: bool = False) -> tuple[DriverConsumer, ...]:
        """How much each matters is learnt only where a rule's severity depends on it."""
        reached = requests[0].end.reached if requests else None
        plain = reached is Reached.DRIVER or (
            not self._has_driver and reached in (Reached.NOTHING, Reached.COPY)
        )
        by_file: dict[str, list[_Request]] = {}
        for request in requests:
            by_file.setdefault(request.requester.path, []).append(request)
        if requests and requests[0].end.container:  # A runtime fails them all; CUDA's own leads.
            by_file = dict(sorted(by_file.items(), key=lambda each: _RUNTIME not in each[0]))
        if (plain and not ask) or not self._weighed:
            return tuple(DriverConsumer(path, own[0].by_name) for path, own in by_file.items())
        consumers = map(self._consumer, by_file.values())
        return tuple(sorted(consumers, key=lambda c: (c.secondary, c.loaded_by_other)))

    def _consumer(self, requests: list[_Request]) -> DriverConsumer:
        entry, requester, by_name, _ = requests[0]
        by_other = all(map(self._is_loaded_by_other, requests))
        # A needed library is looked for at the import, before any runtime has started.
        depth = Depth.IMPORTS if by_other and not by_name else Depth.USE
        level = self._files.importance_among([each.entry for each in requests], depth)
        between = [] if requester is entry.load.root else [os.path.basename(requester.path)]
        return DriverConsumer(
            requester.path,
            by_name,
            level is Importance.SECONDARY,
            (self._resolution.short(entry.path), *between),
            self._resolution.origin(requester.path).installer is Installer.NIX,
            by_other and (by_name or level is not Importance.REQUIRED),
        )


def _unloaded(load: Load) -> set[str]:
    """The stems of the libraries that did not load, and of a runtime that a profile stands for."""
    names = (each.name for each in load.failures if isinstance(each, Missing | Refused))
    assumed = {libraries.stem(each.name) for each in load.link_map if each.stand_in}
    return {libraries.stem(name) for name in names if not _is_drivers(name)} | assumed & {_RUNTIME}


def _is_drivers(name: str) -> bool:
    """Also under the name that a wheel's repair gives a copy."""
    return name.startswith(("libcuda", "libnv")) and (
        is_driver_library(name) or libraries.stem(name) in _HAVE_STUBS
    )
