"""The machine that a build is resolved against, as its loader sees it."""

from __future__ import annotations

from dataclasses import replace

from gpuprobe.gpu.nvidia.driver_names import is_driver_library, is_driver_symbol
from gpuprobe.loader.system import DriverNames, System, is_system_path
from gpuprobe.model.build import Inventory
from gpuprobe.model.host import Host, has_only_amd_gpus
from gpuprobe.model.options import Options
from gpuprobe.resolve.caches import Caches

_DRIVER_NAMES = DriverNames(is_driver_library, is_driver_symbol)


def without_driver_version(host: Host) -> Host:
    """The host as all see it but the rules of GPUs. Nodes of a fleet often differ in no more."""
    if host.driver is None:
        return host
    driver = replace(host.driver, version=None, kernel_version=None, cuda=None)
    return replace(host, driver=driver)


def as_loader_sees(host: Host) -> Host:
    """Hosts that are equal in this share their link maps. The vendor picks among variants."""
    gpus = () if has_only_amd_gpus(host) else None
    return replace(without_driver_version(host), gpus=gpus, compilers=None)


class Target:
    """A host, with the options of the check and the files that stand for that host's."""

    def __init__(
        self, host: Host, options: Options, caches: Caches, outside: Host | None = None
    ) -> None:
        self.outside = outside
        """For a started image, the host that runs it. `host` is then what the image sees."""
        self.host, self.options, self.caches = host, options, caches
        self.fs, self.image = caches.fs, caches.image

    def with_host(self, host: Host) -> Target:
        changed = Target(host, self.options, self.caches, self.outside)
        if host.container and host.environment != self.host.environment:
            from gpuprobe.resolve.containers import under

            return under(changed, host.container.runtime)  # A runtime goes by the variables.
        return changed

    def system(self, build: Inventory | None = None) -> System:
        """What the loader sees, with the build in place."""
        caches, host = self.caches, as_loader_sees(self.host)
        sites = [each for each in build.sites if not _of_system(each, build)] if build else []
        own = (*build.outputs, *sites) if build else ()
        # Only a profile or a mount has to tell the build's folders from the host's.
        if not caches.mounts:
            own = () if host.live else tuple(filter(is_system_path, own))
        not_guessed: frozenset[str] = frozenset()
        if build and host.libraries is None and not (host.live or caches.sysroot):
            from gpuprobe.packages.known import frameworks_libraries

            not_guessed = frameworks_libraries(self.fs, build.sites)
        if (key := (host, own, not_guessed)) not in caches.systems:
            caches.systems[key] = System(
                caches.store, host, _DRIVER_NAMES, own, caches.sysroot, caches.mounts, not_guessed
            )
        return caches.systems[key]

    def provides(self, path: str) -> bool:
        """Whether a file outside the build is the host's, rather than one that ships beside it."""
        sysroot = self.caches.sysroot
        if self.image and self.caches.root.lexists(path):
            return True
        in_sysroot = bool(sysroot) and self.fs.on_disk(path).startswith(f"{sysroot}/")
        return not path.startswith("/") or is_system_path(path) or in_sysroot


def _of_system(site: str, build: Inventory) -> bool:
    """An interpreter's own packages belong to the host, unless they are what is checked."""
    return site.startswith(("/usr/lib", "/usr/local/lib")) and not site.startswith(build.root)
