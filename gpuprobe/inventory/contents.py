"""The builds in an image: its Pythons with their packages, its program, and its base system."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from stat import S_ISREG

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.fs.base import FileSystem
from gpuprobe.inventory.build import given_interpreter, read_inventory
from gpuprobe.inventory.interpreter import python_in, read_interpreter
from gpuprobe.inventory.layout import layout_of
from gpuprobe.inventory.sites import dangling_modules, with_user_site
from gpuprobe.inventory.start import Start
from gpuprobe.inventory.walk import Walk
from gpuprobe.model import limits
from gpuprobe.model.build import Interpreter, Inventory, Layout, NativeFile
from gpuprobe.model.errors import InputError, LimitError
from gpuprobe.model.image import Image

# No environment that is in use lies in these. An installer's cache holds some that are not.
_BARREN = (
    "/dev",
    "/proc",
    "/sys",
    "/usr/include",
    "/usr/share/doc",
    "/usr/share/man",
    "/nix/store",
)
_CACHES = ("/.cache/uv", "/.cache/pip", "/.git", "/node_modules", "/__pycache__")
_SYSTEM_PREFIXES = ("/usr/local", "/usr")
_TOPS = "bin boot dev etc home lib lib32 lib64 libx32 nix proc root run sbin sys tmp usr var"
_STANDARD_TOPS = _TOPS.split()
_SYSTEM_FOLDERS = ("bin", "sbin", "lib", "lib64")


class Contents:
    """`variables` are those that the image starts with, and `python` is `--python`."""

    def __init__(
        self, image: Image, store: ElfCache, variables: Mapping[str, str], python: str | None
    ) -> None:
        self._name, self._image, self._store, self._fs = image.name, image, store, store.fs
        self._variables = {"HOME": self._home(), **variables}
        self.python_path = python_path(image, variables, self._fs)
        self.start = start = Start(self._fs, image, variables)
        self.python: Interpreter | None = None
        """The one that PATH gives."""
        if python:
            path = start.find(python) or os.path.join(image.working_dir, python)
            self.python = given_interpreter(python, path, store)
        else:
            found = (start.find(name) for name in ("python", "python3"))
            self.python = next(filter(None, map(self._interpreter, found)), None)
        self.judged: list[Inventory] = []
        self.background: list[Inventory] = []
        """What is there, but is not what the image is for."""
        self.unused_sites: list[str] = []

    def read_python(self) -> None:
        """Only the Python that imports, with its files left for later where it can be."""
        if not self.python:
            raise InputError(f"--import: {self._name} has no Python on its PATH; give --python")
        self.judged.append(self._packages_of(self.python, whole=False))

    def read_all(self) -> None:
        for python in filter(None, (self.python, self._interpreter(self.start.python))):
            if _prefix(python) not in (_prefix(e.interpreter) for e in self.judged):
                self.judged.append(self._packages_of(python))
        environments, sites = self._search()
        known = {self._fs.real(each.root) for each in self.judged}
        self.judged += (self._read(each) for each in environments if each not in known)
        self.judged += self._added_folders()
        pythons = {each.interpreter.path for each in self.judged if each.interpreter}
        self.judged += (self._read(each) for each in self.start.programs if each not in pythons)
        if (script := self.start.python_script) and self._walk([os.path.dirname(script)]).native:
            self.judged.append(self._read(script, self._interpreter(self.start.python)))
        for prefix in _SYSTEM_PREFIXES:
            other = self._interpreter(python_in(self._fs, prefix))
            if other and not set(other.sites) <= self._sites():
                self.background.append(self._packages_of(other))
        used = set(map(self._fs.real, self._sites()))
        self.unused_sites = [each for each in sites if each not in used]
        self.background.append(self._base_system())
        self.judged.sort(key=lambda each: -self._weight(each))

    def program(self) -> Inventory:
        """The last that the image's start runs."""
        if not self.start.programs:
            raise InputError(f"{self._name} starts no program; name a file, with --sysroot")
        return self._read(self.start.programs[-1])

    def _sites(self) -> set[str]:
        return {site for each in (*self.judged, *self.background) for site in each.sites}

    def _weight(self, build: Inventory) -> int:
        """The bytes of its own native code, in which a venv's link to its Python has no part."""
        own = (file for file in build.files if file.site or build.layout is not Layout.VENV)
        files = (self._store.open(file.path) for file in own)
        return sum(each.source.size for each in files if isinstance(each, ElfFile))

    def _interpreter(self, path: str | None) -> Interpreter | None:
        """None for a shim, and for Python 2."""
        python = read_interpreter(path, self._store) if path else None
        if python and python.version and isinstance(self._store.open(python.path), ElfFile):
            return python
        return None

    def _read(self, path: str, python: Interpreter | None = None, whole: bool = True) -> Inventory:
        build = read_inventory(
            f"{self._name}: {path}",
            self._store,
            location=path,
            python=python,
            python_path=self.python_path,
            local=False,
            whole=whole,
        )
        if build.layout is Layout.FILE and not path.endswith(".py"):
            build = build._replace(interpreter=None, sites=())
        return with_user_site(build, self._variables, self._fs)._replace(path=self._name)

    def _packages_of(self, python: Interpreter, whole: bool = True) -> Inventory:
        """A Python of the system's shares its prefix with all else, so it gets only its sites."""
        prefix = _prefix(python) or "/"
        if layout_of(self._fs, prefix).is_environment:
            return self._read(prefix, whole=whole)
        sites = tuple(dict.fromkeys((*self.python_path, *python.sites)))
        build = Inventory(self._name, prefix, Layout.VENV, (), sites=sites, interpreter=python)
        sites = with_user_site(
            build._replace(layout=Layout.PREFIX), self._variables, self._fs
        ).sites
        own = [each for each in sites if each.endswith("-packages")]
        walk = self._walk(own)
        build = build._replace(root=own[0] if own else prefix, outputs=tuple(own), sites=sites)
        return build._replace(
            settings={python.path: python.settings} if python.settings else {},
            files=tuple(NativeFile(each, build.site_of(each)) for each in sorted(walk.native)),
            oddities=tuple(walk.oddities),
            dangling=tuple(dangling_modules(self._fs, own)),
        )

    def _added_folders(self) -> Iterator[Inventory]:
        """Those of PYTHONPATH that hold native code."""
        inside = tuple(folder for each in self.judged for folder in each.inside)
        for folder in self.python_path if self.python else ():
            if not f"{folder}/".startswith(inside) and self._walk([folder]).native:
                yield self._read(folder, self.python)

    def _walk(self, folders: Iterable[str]) -> Walk:
        """Less what is judged already."""
        walk = Walk(self._store)
        skip = {
            each
            for build in self.judged
            if build.layout is not Layout.FILE
            for each in build.outputs
        }
        skip.update(self.unused_sites)
        for folder in folders:
            if folder != "/" and not f"{folder}/".startswith(tuple(f"{each}/" for each in skip)):
                walk.add(folder, skip)
        return walk

    def _search(self) -> tuple[list[str], list[str]]:
        """The real paths of venvs and conda environments, and of other folders of packages."""
        environments, sites, pending, count = [], [], [""], 0
        while pending:
            folder = pending.pop()
            if (
                folder in _BARREN
                or folder.endswith(_CACHES)
                or folder.count("/") > limits.FOLDER_DEPTH
            ):
                continue
            try:
                entries = dict(self._fs.listing(folder))
            except OSError:
                continue
            if (count := count + len(entries)) > limits.FILES:
                raise LimitError(f"{self._name} holds more files than the limit, {limits.FILES:,}")
            if folder and ("pyvenv.cfg" in entries or "conda-meta" in entries):
                environments += [folder] if len(entries) > 1 and "bin" in entries else []
                pending += [f"{folder}/envs"] if entries.get("envs") else []
            elif folder.endswith("-packages"):
                sites += [folder] if any(name.endswith(".dist-info") for name in entries) else []
            else:
                pending += (f"{folder}/{name}" for name, is_folder in entries.items() if is_folder)
        return sorted(environments), sorted(sites)

    def _base_system(self) -> Inventory:
        """The programs and libraries that it offers, and folders such as /opt and /app. The
        system's plugins, which count on the program that loads them, are left out."""
        fs, taken = (
            self._fs,
            tuple(f for each in self.judged if each.layout is not Layout.FILE for f in each.inside),
        )
        folders = [f"{top}/{name}" for top in (*_SYSTEM_PREFIXES, "") for name in _SYSTEM_FOLDERS]
        folders += [
            f"{top}/{n}" for top in folders for n in fs.names(top) if n.endswith("-linux-gnu")
        ]
        folders += (each for each in self._variables.get("PATH", "").split(":") if each[:1] == "/")
        real = [
            each
            for each in dict.fromkeys(map(fs.real, folders))
            if not f"{each}/".startswith(taken)
        ]
        tops = (
            f"/{name}" for name in fs.names("/") if name not in _STANDARD_TOPS and name[0] != "."
        )
        others = [
            self._image.working_dir,
            *(each for each in tops if fs.is_dir(each) and not fs.is_link(each)),
        ]
        paths = {*self._offered(real), *self._walk(others).native}
        paths -= {
            fs.real(file.path)
            for each in self.judged
            if each.layout is Layout.FILE
            for file in each.files
        }
        files = tuple(map(NativeFile, sorted(paths)))
        return Inventory(
            self._name, "/", Layout.PREFIX, files, tuple(real), interpreter=self.python
        )

    def _offered(self, folders: Sequence[str]) -> Iterator[str]:
        for path in (f"{each}/{name}" for each in folders for name in self._fs.names(each)):
            try:
                plain = S_ISREG(self._fs.lstat(path).mode) and not path.endswith((".o", ".a"))
            except OSError:
                continue
            if plain and self._fs.read_bytes(path, 4) == b"\x7fELF":
                yield path

    def _home(self) -> str:
        """That of the image's user, as the runtime takes it from /etc/passwd."""
        user = self._image.user.partition(":")[0] or "0"
        rows = (line.split(":") for line in (self._fs.read_text("/etc/passwd") or "").splitlines())
        homes = (row[5] for row in rows if len(row) > 5 and user in (row[0], row[2]))
        return next(homes, "/root" if user in ("0", "root") else "/")


def python_path(image: Image, variables: Mapping[str, str], fs: FileSystem) -> list[str]:
    listed = filter(None, variables.get("PYTHONPATH", "").split(":"))
    folders = (os.path.normpath(os.path.join(image.working_dir, each)) for each in listed)
    return [each for each in folders if each != "/" and fs.is_dir(each)]


def _prefix(python: Interpreter | None) -> str | None:
    return python and os.path.dirname(os.path.dirname(python.path)).rstrip("/")
