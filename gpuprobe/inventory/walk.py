"""The native files under a folder."""

from __future__ import annotations

import stat
from collections import deque
from collections.abc import Collection, Hashable

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import ET_DYN, ET_EXEC, MAGIC
from gpuprobe.elf.soname import is_library_name
from gpuprobe.inventory import archives
from gpuprobe.model import limits
from gpuprobe.model.build import UnreadablePath
from gpuprobe.model.errors import LimitError
from gpuprobe.model.nix_store import store_path

_SKIPPED = frozenset({"__pycache__", ".git", "conda-meta", ".build-id"})
_ENDINGS = """a bc c cc cmake cpp css csv cu cubin cuh debug h hpp html inc inl jinja js json md
mo npy npz o pc png pxd py pyc pyi pyx rst svg tcl toml txt typed xml yaml yml"""
_SOURCES_AND_DATA = frozenset(_ENDINGS.split())
_FOREIGN = frozenset({"dll", "dylib", "exe", "pyd"})
_GPU_MACHINES = frozenset({190, 205, 224})


class Walk:
    """The native files of several folders. A folder that links lead to is read only once."""

    def __init__(self, store: ElfCache) -> None:
        self._store, self._fs = store, store.fs
        self._visited: set[Hashable] = set()
        self.native: list[str] = []
        self.archives: list[str] = []
        self.payloads: list[str] = []
        """The programs among `native` that carry an archive."""
        self.oddities: list[UnreadablePath] = []
        self.foreign = 0
        """Mach-O and PE files."""
        self.launchers = 0
        """The `.exe` files among them, which pure-Python packages such as pip ship."""
        self.entries = 0
        self.files = 0
        self.python_folders: set[str] = set()
        """Those that hold a Python source."""

    def add(self, top: str, skip: Collection[str] = ()) -> None:
        # Real folders go first, so that a file is known by its own path and not by `lib64/`.
        pending = deque([(top, 0)])
        while pending:
            folder, depth = pending.popleft()
            if depth > limits.FOLDER_DEPTH:
                raise LimitError(
                    f"{top}: folders nest deeper than the limit, {limits.FOLDER_DEPTH}"
                )
            entries = self._list(folder)
            self.entries += len(entries)
            self.files += len(entries)
            if self.entries > limits.FILES:
                raise LimitError(f"{top} holds more files than the limit, {limits.FILES:,}")
            for name, is_folder in entries:
                _, dot, ending = name.rpartition(".")
                if dot and ending in _SOURCES_AND_DATA and not is_folder:
                    if ending == "py":
                        self.python_folders.add(folder)
                    continue
                path = f"{folder}/{name}"
                if name in _SKIPPED or path in skip:
                    continue
                if is_folder:
                    self.files -= 1
                    pending.appendleft((path, depth + 1))
                elif archives.is_archive_name(name) and self._fs.is_file(path):
                    self.archives.append(path)
                elif dot and ending in archives.COMPRESSED_ENDINGS:
                    continue
                elif dot and ending in _FOREIGN:
                    self.foreign += 1
                    self.launchers += ending == "exe"
                elif self._look_at(path, name) and self._follows(path, top):
                    pending.append((path, depth + 1))

    def _list(self, folder: str) -> list[tuple[str, bool]]:
        try:
            identity = self._fs.stat(f"{folder}/").identity
            if identity in self._visited:
                return []
            self._visited.add(identity)
            return self._fs.listing(folder)
        except OSError as error:
            self.oddities.append(
                UnreadablePath(folder, f"a folder that cannot be read ({error.strerror})")
            )
            return []

    def _look_at(self, path: str, name: str) -> bool:
        """Keep it if it is native. True where it is a link to a folder."""
        library = is_library_name(name)
        try:
            mode = self._fs.stat(path).mode
        except FileNotFoundError:
            if library or (path.endswith(f"/bin/{name}") and store_path(self._fs.real(path))):
                self.native.append(path)
            return False
        except OSError as error:
            if library:
                self.native.append(path)
            else:
                what = f"a link that cannot be followed ({error.strerror})"
                self.oddities.append(UnreadablePath(path, what, may_hide=False))
            return False
        if stat.S_ISDIR(mode):
            return True
        if library:
            self._keep(path)
        elif stat.S_ISREG(mode) and (mode & 0o111 or path.endswith(f"/bin/{name}")):
            head = self._fs.read_bytes(path, archives.HEAD_BYTES)
            if head is None:
                self.oddities.append(UnreadablePath(path, "a file that cannot be read"))
            elif head.startswith(MAGIC):
                self._keep(path)
                self.payloads += [path] if archives.has_payload(self._store.open(path)) else []
            elif archives.is_zip_application(head):
                self.archives.append(path)
            elif head[:4] in (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ\x90\0"):
                self.foreign += 1
        return False

    def _keep(self, path: str) -> None:
        content = self._store.open(path)
        if isinstance(content, BadElfError) and content.defect is Defect.FOREIGN:
            self.foreign += 1
        if isinstance(content, ElfFile):
            loadable = content.header.kind in (ET_EXEC, ET_DYN) or ".so" in path
            if not loadable or content.architecture.machine in _GPU_MACHINES:
                return
        self.native.append(path)

    def _follows(self, link: str, top: str) -> bool:
        """A link to a folder belongs to the build, unless it leads back above it or to the host."""
        target = self._fs.real(link)
        if f"{self._fs.real(top)}/".startswith(target.rstrip("/") + "/"):
            return False
        hosts = ("/dev/", "/etc/", "/lib/", "/lib64/", "/proc/", "/run/", "/sys/", "/usr/", "/var/")
        return "-packages/" in link or not f"{target}/".startswith(hosts)
