"""A wheel as a build: mounted as a prefix that stands for the interpreter's own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.soname import is_library_name
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.overlay import OverlayFS
from gpuprobe.fs.zip import ZipFS
from gpuprobe.inventory.build import read_inventory
from gpuprobe.inventory.layout import enclosing_prefix
from gpuprobe.loader.search import expand
from gpuprobe.model.build import Interpreter, Inventory, Layout
from gpuprobe.model.errors import GpuprobeError, InputError
from gpuprobe.model.renaming import Renaming
from gpuprobe.packages.metadata import distributions_in, recorded_libraries

_PREFIX = "/.wheel/prefix"


@contextmanager
def mounted_wheel(
    path: str, location: str, target: FileSystem, python: Interpreter | None, others: Sequence[str]
) -> Iterator[tuple[Inventory, FileSystem, Renaming]]:
    """The build, the target with it mounted, and what turns its paths into `NAME.whl/MEMBER`.

    `path` is as the user gave it, and `others` is PYTHONPATH.
    """
    tag = re.search(r"-cp3(\d{1,3})[^-]*-[^-]+-[^-]+$", os.path.basename(path))
    minor = python.version[1] if python and python.version else tag and int(tag[1])
    site = f"lib/python3{f'.{minor}' if minor else ''}/site-packages"
    wheel = target.on_disk(location)
    names = {f"{_PREFIX}/{site}": wheel, _PREFIX: wheel}

    def place(parts: list[str]) -> list[str]:
        folder, inner = _scheme(path, parts, site)
        placed = [*filter(None, folder.split("/")), *inner]
        if inner != parts:
            names["/".join((_PREFIX, *placed))] = "/".join((wheel, *parts))
        return placed

    with closing(ZipFS(target.open(location), path, place)) as archive:
        if not archive.names("/"):
            raise InputError(f"{path}: an empty wheel")
        fs = OverlayFS(target)
        fs.mount(_PREFIX, archive)
        try:
            store = ElfCache(fs)
            sites = (f"{_PREFIX}/{site}", *others, *(python.sites if python else ()))
            build = read_inventory(path, store, location=_PREFIX, local=False)._replace(
                layout=Layout.WHEEL, interpreter=python, sites=tuple(dict.fromkeys(sites))
            )
            archive.verify()
            names |= _link_neighbours(fs, build, sorted(set(_searched(build, store))))
            yield build, fs, Renaming(names)
        except GpuprobeError as error:
            raise type(error)(Renaming(names)(str(error))) from None


def _scheme(path: str, parts: list[str], site: str) -> tuple[str, list[str]]:
    """The folder of the prefix that a member goes to, and its path there (PEP 427)."""
    if len(parts) < 3 or not parts[0].endswith(".data"):
        return site, parts
    folders = {"purelib": site, "platlib": site, "scripts": "bin", "headers": "include", "data": ""}
    if parts[1] not in folders:
        raise InputError(
            f"{path}: no installer takes its folder {'/'.join(parts[:2])[:200]!r}; "
            f"a .data folder holds only {', '.join(folders)}"
        )
    return folders[parts[1]], parts[2:]


def _link_neighbours(fs: OverlayFS, build: Inventory, searched: list[str]) -> dict[str, str]:
    """Makes `$ORIGIN/../torch/lib` lead where it would once installed. Returns those places."""
    site, places = build.sites[0], {}
    targets = build.interpreter.sites if build.interpreter else ()
    own = set(fs.names(site))
    superseded = _superseded(fs, site, targets)
    for folder in searched if targets else ():
        if f"{folder}/".startswith(f"{site}/"):
            real = targets[0] + folder[len(site) :]
        elif (prefix := enclosing_prefix(targets[0])) and f"{folder}/".startswith(f"{_PREFIX}/"):
            real = prefix + folder[len(_PREFIX) :]
        else:
            continue
        if fs.real(folder) != folder:
            continue  # A link that is already there leads to it.
        links = {folder: real}
        if fs.lexists(folder) or any(each.startswith(f"{real}/") for each in superseded):
            names = filter(is_library_name, fs.names(real))
            links = {
                f"{folder}/{n}": f"{real}/{n}" for n in names if f"{real}/{n}" not in superseded
            }
        elif (
            folder[len(site) + 1 :].partition("/")[0] not in own and os.path.dirname(folder) != site
        ):
            places[folder] = real
        for link, target in links.items():
            if fs.exists(target) and not fs.lexists(link):
                try:
                    fs.link(link, target)
                except NotADirectoryError:
                    continue  # A file of the wheel is in the way, as it would be once installed.
                places[link] = target
    return places


def _searched(build: Inventory, store: ElfCache) -> Iterator[str]:
    """The folders that the wheel's files name from their own place."""
    for file in build.files:
        if isinstance(elf := store.open(file.path), ElfFile):
            origin = os.path.dirname(file.path)
            yield from (os.path.normpath(expand(each, ORIGIN=origin)) for each in elf.own_folders)


def _superseded(fs: FileSystem, site: str, targets: Sequence[str]) -> set[str]:
    """The libraries of another version of the wheel, which installing it would remove."""
    names = {each.name for each in distributions_in(site, fs)}
    older = (each for at in targets for each in distributions_in(at, fs) if each.name in names)
    return {recorded.path for each in older for recorded in recorded_libraries(each, fs)}
