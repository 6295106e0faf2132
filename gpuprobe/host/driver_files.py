"""Finds the driver's libraries, and tells from each file what it is. Nothing is loaded."""

import os
import re
from collections.abc import Iterator

from gpuprobe.elf.errors import BadElfError
from gpuprobe.host.libraries import SystemLibraries
from gpuprobe.host.off_limits import OffLimits
from gpuprobe.host.system import LocalSystem
from gpuprobe.model.driver_stack import DriverFile, Reach
from gpuprobe.tables import rows


class DriverFiles:
    """The copies of the driver's libraries on this machine."""

    def __init__(self, system: LocalSystem, off_limits: OffLimits) -> None:
        self._system, self._off_limits = system, off_limits
        self._libraries = SystemLibraries(system)
        folders = re.split("[:;]", system.environment.get("LD_LIBRARY_PATH", ""))
        self.library_path = off_limits.safe_folders(folders)
        """The folders of LD_LIBRARY_PATH that belong to no build under check."""

    def copies(self, soname: str) -> tuple[DriverFile, ...]:
        """In the loader's order, then those in the places where drivers are known to be."""
        found: dict[tuple[str, Reach], DriverFile] = {}
        for path, reach in self._candidates(soname):
            if not os.path.exists(path) or self._off_limits.holds(path):
                continue
            real = os.path.realpath(path)
            if reach is Reach.NONE and any(real == seen for seen, _ in found):
                continue
            if (real, reach) not in found and (file := self._describe(path, real, reach)):
                found[real, reach] = file
        return tuple(found.values())

    def _candidates(self, soname: str) -> Iterator[tuple[str, Reach]]:
        for folder in self.library_path:
            yield f"{folder.rstrip('/')}/{soname}", Reach.LIBRARY_PATH
        for path in self._libraries.candidates(soname):
            yield path, Reach.SYSTEM
        for (row,) in rows("host/driver_folders.txt"):
            folder = row.format(triplet=self._libraries.triplet)
            yield f"{self._system.root}{folder}/{soname}", Reach.NONE

    def _describe(self, path: str, real: str, reach: Reach) -> DriverFile | None:
        from gpuprobe.gpu.nvidia.stubs import driver_version, forward_compatibility, is_stub

        try:
            elf = self._libraries.open(path)
        except BadElfError as error:
            return DriverFile(path, reach, defect=error.reason)
        if elf is None:
            return None
        if is_stub(elf):
            return DriverFile(path, reach, stub=True)
        cuda, branches = forward_compatibility(elf) or (None, ())
        # compat, compat/lib.real, compat-orin and conda's cuda-compat
        compat = bool(re.search(r"/(?:cuda-)?compat(?:-\w+)?/(?:lib[^/]*/)?[^/]+$", real))
        version = driver_version(elf)
        named = real.endswith(f".so.{version}")
        return DriverFile(path, reach, version, False, compat, cuda, branches, None, named)
