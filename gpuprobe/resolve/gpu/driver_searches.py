"""Where a build's loader ends up when it looks for the driver's libraries."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.cuda import libraries
from gpuprobe.cuda.records import DriverConsumer, DriverSearch, Reached
from gpuprobe.loader.driver import is_driver_library
from gpuprobe.loader.records import Found, Load, Loaded, Missing, Refused
from gpuprobe.model.build import Installer, Layout
from gpuprobe.model.driver_stack import LIBCUDA
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.gpu.driver_libraries import DriverLibraryClassifier, own_search_path
from gpuprobe.resolve.gpu.users import Depth, GpuFiles

if TYPE_CHECKING:
    from gpuprobe.resolve.entry import EntryPoint

_RUNTIME = "libcudart"
_HAVE_STUBS = ("libcuda", "libnvidia-ml")


class _Request(NamedTuple):
    entry: EntryPoint
    requester: Loaded
    name: str
    by_name: bool
    answer: Found | Missing | Refused


def gather_searches(files: GpuFiles) -> tuple[tuple[DriverSearch, ...], tuple[DriverConsumer, ...]]:
    """One search for each name and each end that it comes to; and the files of a Nix output
    that would not find the driver on NixOS."""
    return _Searches(files).gather()


class _Searches:
    def __init__(self, files: GpuFiles) -> None:
        self._files = files
        self._resolution = files.resolution
        self._driver = files.resolution.host.driver
        self._answers = DriverLibraryClassifier(files.resolution)
        self._opened: dict[Loaded, Found | Missing | Refused] = {}
        self._ends: dict[tuple[Loaded, str], DriverSearch] = {}

    def gather(self) -> tuple[tuple[DriverSearch, ...], tuple[DriverConsumer, ...]]:
        alike: dict[tuple[str, Reached, str, bool], list[_Request]] = {}
        off_nixos: list[_Request] = []
        for entry in self._resolution.entries:
            requests = list(self._requests(entry))
            for request in requests:
                end = self._end(request)
                if not (
                    request.by_name and end.reached is Reached.NOTHING and self._helped(request)
                ):
                    alike.setdefault((end.name, end.reached, end.path, end.built_in), []).append(
                        request
                    )
            off_nixos += self._off_nixos(requests)
        searches = [
            self._end(requests[0])._replace(seekers=self._seekers(requests))
            for requests in alike.values()
        ]
        return tuple(searches), self._seekers(off_nixos, ask=True)

    def _requests(self, entry: EntryPoint) -> Iterator[_Request]:
        load = entry.load
        linked = False
        for loaded in load.link_map:
            for name in loaded.elf.needed if loaded.elf else ():
                if _is_drivers(name) and (answer := self._linked(entry, loaded, name)):
                    linked = linked or (name == LIBCUDA and isinstance(answer, Found))
                    yield _Request(entry, loaded, name, False, answer)
        if not linked:
            for opener in self._openers(load.link_map, whole=not _unseen(load)):
                yield _Request(entry, opener, LIBCUDA, True, self._open(opener))

    def _linked(self, entry: EntryPoint, loaded: Loaded, name: str) -> Found | Missing | None:
        """None for a file that the loader refuses, which is `bad-elf`."""
        if library := entry.load.edges.get(loaded, {}).get(name):
            content = library.elf or library.stand_in
            return Found(library.path, content, library.via) if content else None
        answer = self._resolution.open_by_name(loaded, name)
        return answer if isinstance(answer, Missing) else None

    def _openers(self, loaded: tuple[Loaded, ...], *, whole: bool = True) -> list[Loaded]:
        """The files with a CUDA runtime in them. Each of NVIDIA's libraries has one of its own,
        which finds the driver loaded if the build's runtime was there first. Unless the process
        is `whole`, that runtime may be among what is not seen."""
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

    def _open(self, opener: Loaded) -> Found | Missing | Refused:
        if opener not in self._opened:
            self._opened[opener] = self._resolution.open_by_name(opener, LIBCUDA)
        return self._opened[opener]

    def _helped(self, request: _Request) -> bool:
        """Whether a runtime in the same process finds the driver; a loaded one serves all."""
        if request.name != LIBCUDA or self._driver is None:
            return False
        if _RUNTIME in _unseen(request.entry.load):
            return True  # It may well, and that it is not seen is reported.
        openers = self._openers(tuple(request.entry.load.edges))
        others = (
            _Request(request.entry, each, LIBCUDA, True, self._open(each)) for each in openers
        )
        return any(self._end(each).reached in (Reached.DRIVER, Reached.COPY) for each in others)

    def _end(self, request: _Request) -> DriverSearch:
        key = (request.requester, request.name)
        if key not in self._ends:
            self._ends[key] = self._answers.judge(request.requester, request.name, request.answer)
        return self._ends[key]

    def _off_nixos(self, requests: list[_Request]) -> list[_Request]:
        """Only where the host cannot show it: with a driver's folder known, the search did."""
        if self._resolution.build.layout is not Layout.NIX or (
            self._driver and self._driver.folder
        ):
            return []
        if NIXOS_DRIVER_FOLDER in self._answers.wrapped:
            return []
        lacking = [
            each
            for each in requests
            if all(folder != NIXOS_DRIVER_FOLDER for folder, _ in own_search_path(each.requester))
        ]
        served = any(
            each.by_name and (each not in lacking or _RUNTIME in _unseen(each.entry.load))
            for each in requests
        )
        return [
            each
            for each in lacking
            if not (each.by_name and served) and not self._end(each).built_in
        ]

    def _seekers(
        self, requests: list[_Request], *, ask: bool = False
    ) -> tuple[DriverConsumer, ...]:
        """How much each matters is learnt only where a rule's severity depends on it."""
        reached = self._end(requests[0]).reached if requests else None
        plain = reached is Reached.DRIVER or (
            self._driver is None and reached in (Reached.NOTHING, Reached.COPY)
        )
        by_file: dict[str, list[_Request]] = {}
        for request in requests:
            by_file.setdefault(request.requester.path, []).append(request)
        if plain and not ask:
            return tuple(DriverConsumer(path, own[0].by_name) for path, own in by_file.items())
        seekers = map(self._seeker, by_file.values())
        return tuple(sorted(seekers, key=lambda s: (s.standing is Importance.SECONDARY, s.helped)))

    def _seeker(self, requests: list[_Request]) -> DriverConsumer:
        entry, requester, _, by_name, _ = requests[0]
        helped = all(map(self._helped, requests))
        # A needed library is looked for at the import, before any runtime has started.
        depth = Depth.IMPORTS if helped and not by_name else Depth.USE
        standing = self._files.standing_among([each.entry for each in requests], depth)
        between = [] if requester is entry.load.root else [os.path.basename(requester.path)]
        return DriverConsumer(
            requester.path,
            by_name,
            standing,
            (self._resolution.short(entry.path), *between),
            self._resolution.origin(requester.path).installer is Installer.NIX,
            helped and (by_name or standing is not Importance.REQUIRED),
        )


def _unseen(load: Load) -> set[str]:
    """The stems of the libraries that did not load, and of a runtime that a profile stands for."""
    names = (each.name for each in load.failures if isinstance(each, Missing | Refused))
    assumed = {libraries.stem(each.name) for each in load.link_map if each.stand_in}
    return {libraries.stem(name) for name in names if not _is_drivers(name)} | assumed & {_RUNTIME}


def _is_drivers(name: str) -> bool:
    """Also under the name that a wheel's repair gives a copy."""
    return name.startswith(("libcuda", "libnv")) and (
        is_driver_library(name) or libraries.stem(name) in _HAVE_STUBS
    )
