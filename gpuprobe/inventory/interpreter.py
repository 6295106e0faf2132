"""A Python interpreter, known from its files: it is never run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.fs.base import FileSystem
from gpuprobe.inventory.wrappers import wrapper_chain
from gpuprobe.model.build import Interpreter
from gpuprobe.model.suffixes import NEWEST_PYTHON, STABLE_ABI, stable_suffixes
from gpuprobe.model.variables import Setting, edited

_VERSION = re.compile(r"python(3)\.(\d{1,3})([dmt]*)")
_LARGEST_PYTHON = 64 << 20


def version_in(text: str) -> tuple[int, int] | None:
    """The version that a path or file name spells, the last if several."""
    found = _VERSION.findall(text)
    return (3, int(found[-1][1])) if found else None


def python_in(fs: FileSystem, prefix: str, version: tuple[int, int] | None = None) -> str | None:
    """A prefix's interpreter, also where it is a link to nothing."""
    names = fs.names(f"{prefix}/bin")
    wanted = [f"python3.{version[1]}"] if version else []
    wanted += ["python3", "python", *(name for name in names if _VERSION.fullmatch(name))]
    return next((f"{prefix}/bin/{name}" for name in wanted if name in names), None)


def sites_in(fs: FileSystem, prefix: str) -> list[str]:
    """A prefix's site-packages folders, each by one of its names."""
    found: dict[str, str] = {}
    for lib in ("lib", "lib64", "local/lib"):
        names = [n for n in fs.names(f"{prefix}/{lib}") if n.startswith("python3")]
        for name in sorted(names, key=lambda n: fs.is_link(f"{prefix}/{lib}/{n}")):
            for kind in ("site-packages", "dist-packages"):
                if fs.is_dir(real := fs.real(site := f"{prefix}/{lib}/{name}/{kind}")):
                    found.setdefault(real, site)
    return list(found.values())


def read_interpreter(path: str, store: ElfCache) -> Interpreter:
    fs, prefix = store.fs, os.path.dirname(os.path.dirname(path))
    program, settings = _unwrap(fs, path)
    lists = (edited({}, settings).get(name, "") for name in ("PYTHONPATH", "NIX_PYTHONPATH"))
    extra = filter(None, ":".join(lists).split(":"))
    real = fs.real(program)
    elf = store.open(real)
    needed = " ".join(elf.needed) if isinstance(elf, ElfFile) else ""
    venv = venv_settings(fs, prefix)
    home = venv["home"] if venv.get("home", "").startswith("/") else None
    base = os.path.dirname(home or os.path.dirname(real))
    if not sites_in(fs, base) and not fs.is_dir(f"{base}/lib"):
        base = os.path.dirname(os.path.dirname(real))
    own_sites = sites_in(fs, prefix)
    spellings = (os.path.basename(real), needed, f"python{venv.get('version', '')}", *own_sites)
    version = next(filter(None, map(version_in, spellings)), None)
    sites = [*extra, *own_sites]
    if not venv or venv.get("include-system-site-packages", "").lower() == "true":
        sites += sites_in(fs, base)
    sites = [site for site in dict.fromkeys(sites) if version_in(site) in (version, None)]
    bases = (base, os.path.dirname(os.path.dirname(real)))
    stdlib = _find_stdlib(fs, bases, version, "t" if real.endswith("t") else "")
    sites += [folder for site in sites for folder in path_entries(fs, site)]
    suffixes = _suffixes(fs, stdlib)
    if suffixes and version and version > NEWEST_PYTHON and isinstance(elf, ElfFile):
        files = [real, *(f"{base}/lib/{name}" for name in elf.needed if "libpython" in name)]
        suffixes = (suffixes[0], *(_spelled_suffixes(fs, files) or suffixes[1:-1]), ".so")
    return Interpreter(
        program, version, suffixes, tuple(dict.fromkeys(sites)), stdlib, settings=settings
    )


def path_entries(fs: FileSystem, site: str) -> Iterator[str]:
    """The folders that `.pth` files add. Their `import` lines are code, and are left alone."""
    for name in fs.names(site):
        lines = (fs.read_text(f"{site}/{name}") or "").splitlines() if name.endswith(".pth") else ()
        for line in map(str.rstrip, lines):
            if line and not line.startswith(("#", "import ", "import\t")) and "\0" not in line:
                folder = line if line[0] == "/" else os.path.normpath(f"{site}/{line}")
                if fs.is_dir(folder):
                    yield folder


def _unwrap(fs: FileSystem, path: str) -> tuple[str, tuple[Setting, ...]]:
    settings: list[Setting] = []
    for wrapper in wrapper_chain(fs, path):
        if "python" not in os.path.basename(wrapper.program):
            break
        path = wrapper.program
        settings += wrapper.settings
    return path, tuple(settings)


def venv_settings(fs: FileSystem, prefix: str) -> dict[str, str]:
    text = fs.read_text(f"{prefix}/pyvenv.cfg", 1 << 16) or ""
    pairs = (line.partition("=") for line in text.splitlines())
    return {key.strip().lower(): value.strip() for key, _, value in pairs if "\0" not in value}


def _find_stdlib(
    fs: FileSystem, bases: tuple[str, ...], version: tuple[int, int] | None, flags: str
) -> str | None:
    if version is None:
        return None
    name = f"python3.{version[1]}{flags}"
    folders = (f"{base}/{lib}/{name}" for base in bases for lib in ("lib", "lib64"))
    return next((each for each in folders if fs.is_dir(f"{each}/lib-dynload")), None)


def _suffixes(fs: FileSystem, stdlib: str | None) -> tuple[str, ...]:
    """Its own extension modules show its tag. None are known where it has no such modules."""
    for name in sorted(fs.names(f"{stdlib}/lib-dynload") if stdlib else (), key=_debug_last):
        if tag := re.search(r"\.cpython-[^.]+\.so$", name):
            return (tag[0], *stable_suffixes(tag[0]))
    return ()


def _spelled_suffixes(fs: FileSystem, files: list[str]) -> list[str]:
    """Those for stable ABIs that an interpreter's code holds, in `_PyImport_DynLoadFiletab`."""
    data = b"".join(fs.read_bytes(path, _LARGEST_PYTHON) or b"" for path in files)
    found = re.findall(rf"(\.{STABLE_ABI}\.so)\0".encode(), data)
    return [os.fsdecode(each) for each in dict.fromkeys(found)]


def _debug_last(name: str) -> bool:
    """Debian keeps the modules of its debug build in the same folder."""
    return re.search(r"cpython-\d+t?d", name) is not None
