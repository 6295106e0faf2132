"""Where each runtime puts the host's driver, and what it does to the loader's cache.

Sources: pkg/nvcdi/driver-nvml.go and internal/ldconfig of NVIDIA/nvidia-container-toolkit 1.20;
src/nvc_container.c, nvc_mount.c and nvc_ldcache.c of NVIDIA/libnvidia-container;
cmd/nvidia_gpu of GoogleCloudPlatform/container-engine-accelerators; internal/pkg/util/paths and
99-base.sh of apptainer/apptainer.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.gpu.nvidia.driver_names import is_driver_library
from gpuprobe.model.container import CacheFolder, Container, Runtime
from gpuprobe.model.host import Driver, Host
from gpuprobe.model.version import Version
from gpuprobe.runtimes import apptainer, compat, variables
from gpuprobe.runtimes.ld_so_conf import CONF, DROP_INS, listed_folders

GKE_MOUNT = "/usr/local/nvidia"
_LIB64 = "/usr/lib64"
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64le"}
_LINK_NAMES = ("libcuda.so", "libnvidia-opticalflow.so")
_DEBIAN_LIKE = re.compile(r"(?i)ubuntu|debian")
_RED_HAT_LIKE = re.compile(r"(?i)red hat|rocky|alma|centos|fedora|amazon linux|suse|oracle")


class Injection:
    """Of one host's driver into one image, whose files are in `store`."""

    def __init__(self, store: ElfCache, host: Host, driver: Driver, platform: str) -> None:
        self._store, self._fs, self._host, self._driver = store, store.fs, host, driver
        stated = _MACHINES.get(f"{platform}/".split("/")[1])
        self._multiarch = f"/usr/lib/{stated or host.machine or os.uname().machine}-linux-gnu"
        self._debian = self._fs.exists("/etc/debian_version")
        self._usual = self._multiarch if self._debian else _LIB64
        own = (self._multiarch.removeprefix("/usr"), self._multiarch)
        plain = ("/lib", "/usr/lib")
        self._system = (*own, *plain) if self._debian else (*plain, "/lib64", _LIB64)

    def by(self, runtime: Runtime, environment: Mapping[str, str]) -> Container:
        if runtime is Runtime.GKE:
            return Container(runtime, f"{GKE_MOUNT}/lib64", hidden=(GKE_MOUNT,))
        if runtime is Runtime.APPTAINER:
            return apptainer.container(self._host)
        started = self._by_cdi() if runtime is Runtime.CDI else self._by_hook(runtime, environment)
        return started._replace(outranking=tuple(self._outranking(started)))

    def _by_cdi(self) -> Container:
        """Everything, at the host's own path."""
        known = self._hosts_folder()
        folder = known or self._usual
        chosen = self._compat(Runtime.CDI)
        folders = self._cdi_folders(folder, chosen)
        if not known:
            # A folder that the image does not list is put nearly first.
            sure = {each.path for each in self._before("/-", self._cdi_folders("/-", chosen))}
            unsure = {each.path for each in self._before(folder, folders)} - sure
            folders = tuple(each._replace(contested=each.path in unsure) for each in folders)
        return Container(Runtime.CDI, folder, not known, folders, chosen)

    def _cdi_folders(self, folder: str, chosen: str) -> tuple[CacheFolder, ...]:
        added: dict[str, tuple[str, ...]] = {f"{DROP_INS}/zz-nvcr-0.conf": self._system}
        if not self._fs.lexists(CONF):
            added[CONF] = (f"include {DROP_INS}/*.conf",)
        if chosen:
            added[f"{DROP_INS}/00-compat-0.conf"] = (chosen,)
        if folder not in (*self._system, *(e.path for e in listed_folders(self._fs, added))):
            added[f"{DROP_INS}/00-nvcr-0.conf"] = (folder,)
        return self._distinct(listed_folders(self._fs, added))

    def _by_hook(self, runtime: Runtime, environment: Mapping[str, str]) -> Container:
        """libnvidia-container names its folders on `ldconfig`'s command line, so they lead."""
        if not variables.is_visible(environment, runtime):
            return Container(runtime, self._usual, visible=False)
        given = variables.capabilities(environment, runtime)
        started = Container(
            runtime,
            self._usual,
            capabilities=given,
            withheld=variables.withheld(given),
            link_names=_LINK_NAMES,
        )
        chosen = self._compat(runtime) if started.is_given("libcuda.so.1") else ""
        first = (CacheFolder(each) for each in (chosen, self._usual) if each)
        folders = self._distinct([*first, *listed_folders(self._fs, {})])
        return started._replace(cache_folders=folders, compat=chosen)

    def _compat(self, runtime: Runtime) -> str:
        return compat.FOLDER if compat.is_preferred(self._store, runtime, self._driver) else ""

    def _hosts_folder(self) -> str | None:
        system = self._host.system or ""
        if self._driver.folder:
            return self._driver.folder
        if _DEBIAN_LIKE.search(system):
            return self._multiarch
        return _LIB64 if _RED_HAT_LIKE.search(system) else None

    def _distinct(self, listed: Iterable[CacheFolder]) -> tuple[CacheFolder, ...]:
        """With the system's folders last. Of two names for one folder, the first counts."""
        folders: dict[str, CacheFolder] = {}
        for each in (*listed, *map(CacheFolder, self._system)):
            folders.setdefault(self._fs.real(each.path), each)
        return tuple(folders.values())

    def _before(self, folder: str, folders: Iterable[CacheFolder]) -> Iterator[CacheFolder]:
        for each in folders:
            if self._fs.real(each.path) == self._fs.real(folder):
                return
            yield each

    def _outranking(self, started: Container) -> Iterator[tuple[str, str]]:
        """`ldconfig` links a SONAME to the highest version in a folder, whoever put it there."""
        own = self._driver.version or self._driver.kernel_version
        if own is None or started.cache_folders is None:
            return
        newer = []
        for name in filter(is_driver_library, self._fs.names(started.folder)):
            version = Version.parse(name.partition(".so.")[2])
            if version and compat.is_newer(version, own):
                newer.append((version, f"{started.folder}/{name}"))
        files = ((self._store.open(path), path) for _, path in sorted(newer))
        named = {e.soname: path for e, path in files if isinstance(e, ElfFile) and e.soname}
        yield from named.items()
