"""A wheel as a build: unpacked into a scratch prefix that stands for the interpreter's own."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.root import Root
from gpuprobe.folders import names_in
from gpuprobe.inventory.build import scan
from gpuprobe.inventory.layout import enclosing_prefix
from gpuprobe.inventory.wheel import python_of_tag, unpack
from gpuprobe.model.build import Interpreter, Inventory, Layout
from gpuprobe.model.errors import GpuprobeError, InputError
from gpuprobe.model.renaming import Renaming
from gpuprobe.packages.metadata import distributions_in, is_library_name, recorded_libraries


@contextmanager
def installed(
    path: str, python: Interpreter | None, python_path: Sequence[str], store: ElfCache, root: Root
) -> Iterator[tuple[Inventory, Renaming]]:
    """The build, and the renaming that turns its scratch paths into `NAME.whl/MEMBER`."""
    version = (python and python.version) or python_of_tag(path)
    site = f"lib/python3{f'.{version[1]}' if version else ''}/site-packages"
    try:
        scratch = tempfile.TemporaryDirectory(prefix="gpuprobe-")
    except OSError as error:
        raise InputError(f"{path}: no scratch folder to unpack it in: {error.strerror}") from None
    with scratch:
        prefix, wheel = os.path.realpath(scratch.name), os.path.abspath(path)
        moved = unpack(path, prefix, site)
        names = {place: f"{wheel}/{member}" for place, member in moved.items()}
        names |= {f"{prefix}/{site}": wheel, prefix: wheel}
        try:
            build = scan(prefix, store=store, root=root)
        except GpuprobeError as error:
            raise type(error)(Renaming({**names, prefix: path})(str(error))) from None
        others = (*python_path, *(python.sites if python else ()))
        build = build._replace(
            path=path,
            layout=Layout.WHEEL,
            interpreter=python,
            sites=tuple(dict.fromkeys((f"{prefix}/{site}", *others))),
        )
        renaming = Renaming(names | _link_neighbours(build, store))
        try:
            yield build, renaming
        except GpuprobeError as error:
            raise type(error)(renaming(str(error))) from None


def _link_neighbours(build: Inventory, store: ElfCache) -> dict[str, str]:
    """Makes `$ORIGIN/../torch/lib` lead where it would once installed. Returns those places."""
    site, places = build.sites[0], {}
    targets = build.interpreter.sites if build.interpreter else ()
    own = set(names_in(site))
    superseded = _superseded(site, targets)
    for folder in sorted(set(_searched(build, store))) if targets else ():
        if f"{folder}/".startswith(f"{site}/"):
            real = targets[0] + folder[len(site) :]
        elif prefix := enclosing_prefix(targets[0]):
            real = prefix + folder[len(build.root) :]
        else:
            continue
        parent = os.path.dirname(folder)
        # Nothing is made through a link, or beyond the scratch prefix.
        if not f"{folder}/".startswith(f"{build.root}/") or os.path.realpath(folder) != folder:
            continue
        links = {folder: real}
        if os.path.lexists(folder) or any(each.startswith(f"{real}/") for each in superseded):
            names = filter(is_library_name, names_in(real))
            links = {
                f"{folder}/{n}": f"{real}/{n}" for n in names if f"{real}/{n}" not in superseded
            }
        elif parent != site and folder[len(site) + 1 :].partition("/")[0] not in own:
            places[folder] = real
        for link, target in links.items():
            if os.path.exists(target) and not os.path.lexists(link):
                try:
                    os.makedirs(os.path.dirname(link), exist_ok=True)
                    os.symlink(target, link)
                except (FileExistsError, NotADirectoryError):
                    continue  # A file of the wheel is in the way, as it would be once installed.
                places[link] = target
    return places


def _searched(build: Inventory, store: ElfCache) -> Iterator[str]:
    """The folders that the wheel's files name from their own place."""
    for file in build.files:
        elf = store.open(file.path)
        path = (elf.runpath or elf.rpath or "") if isinstance(elf, ElfFile) else ""
        for entry in path.replace("${ORIGIN}", "$ORIGIN").split(":"):
            if entry.startswith("$ORIGIN/"):
                yield os.path.normpath(os.path.dirname(file.path) + entry.removeprefix("$ORIGIN"))


def _superseded(site: str, targets: Sequence[str]) -> set[str]:
    """The libraries of another version of the wheel, which installing it would remove."""
    names = {each.name for each in distributions_in(site)}
    older = (each for target in targets for each in distributions_in(target) if each.name in names)
    return {recorded.path for each in older for recorded in recorded_libraries(each)}
