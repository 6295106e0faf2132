"""The machine that a build is resolved against, as its loader sees it."""

from __future__ import annotations

from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.root import Root
from gpuprobe.loader.system import System, is_system_path
from gpuprobe.model.build import Inventory
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options
from gpuprobe.resolve.caches import Caches


class Target:
    """A host, with the options of the check and the files that stand for that host's."""

    def __init__(self, host: Host, options: Options, caches: Caches) -> None:
        self.host, self.options, self.caches = host, options, caches
        self.fs = caches.fs
        self._root = Root(options.sysroot)

    def with_host(self, host: Host) -> Target:
        return Target(host, self.options, self.caches)

    def system(self, build: Inventory | None = None) -> System:
        """What the loader sees, with the build in place."""
        root, host = self._root, self.host
        own = (
            (*build.outputs, *(s for s in build.sites if not _of_system(s, build))) if build else ()
        )
        # Only a profile or a sysroot has to tell the build's folders from the host's.
        own = tuple(each for each in own if root.folder or (not host.live and is_system_path(each)))
        return self.caches.systems.setdefault(
            (host, own), System(self.caches.store, host, root, own)
        )

    def provides(self, path: str) -> bool:
        """Whether a file outside the build is the host's, rather than one that ships beside it."""
        return not path.startswith("/") or is_system_path(path) or self._root.holds(path)

    def running_python(self) -> ElfFile | None:
        """gpuprobe's own interpreter, whose architecture stands in where a build shows none."""
        this = self.caches.store.open("/proc/self/exe")
        return this if isinstance(this, ElfFile) else None


def _of_system(site: str, build: Inventory) -> bool:
    """An interpreter's own packages belong to the host, unless they are what is checked."""
    return site.startswith(("/usr/lib", "/usr/local/lib")) and not site.startswith(build.root)
