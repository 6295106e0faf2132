"""The build that a path and the user's options stand for."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol, TypeVar

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.root import Root
from gpuprobe.fs.base import FileSystem
from gpuprobe.inventory.build import given_interpreter, scan, this_interpreter
from gpuprobe.inventory.inputs import is_wheel
from gpuprobe.inventory.interpreter import python_in, read_interpreter
from gpuprobe.model.build import Interpreter, Inventory, Layout
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options
from gpuprobe.pyimport.finder import Finder
from gpuprobe.resolve.caches import Caches

T = TypeVar("T")


class Rename(Protocol):
    def __call__(self, value: T, /) -> T: ...


def _unchanged(value: T) -> T:
    return value


class Opened(NamedTuple):
    build: Inventory
    caches: Caches
    """A wheel has its own: the inodes of its scratch files are used again for the next one's."""
    rename: Rename = _unchanged
    """Turns the paths in a record into those that a user can find."""

    @property
    def folders(self) -> tuple[str, ...]:
        """Those that its files are named from, the most specific first."""
        folders = set(self.rename((*self.build.outputs, *self.build.sites)))
        return tuple(sorted(folders, key=lambda each: (-len(each), each)))


@contextmanager
def open_build(
    path: str, options: Options, caches: Caches, host: Host, *, alone: bool = False
) -> Iterator[Opened]:
    """With `alone`, gpuprobe's own interpreter and its packages stand in for nothing."""
    try:
        with _open_build(path, options, caches, host, alone) as opened:
            yield opened
    except BadElfError as error:
        # Tables are read on demand, so a file that the loader found sound can still fail.
        raise InputError(f"{error.path or f'a file of {path}'} {error.reason}") from None


@contextmanager
def _open_build(
    path: str, options: Options, caches: Caches, host: Host, alone: bool
) -> Iterator[Opened]:
    root = Root(options.sysroot)
    folders = host.environment.get("PYTHONPATH", "").split(":")
    python_path = [os.path.abspath(each) for each in folders if each and os.path.isdir(each)]
    if is_wheel(path):
        from gpuprobe.resolve.wheels import installed

        caches = Caches()
        python = _wheels_interpreter(options, caches, root, alone)
        with installed(path, python, python_path, caches.store, root) as (build, rename):
            yield Opened(_with_modules(build, options, caches.fs), caches, rename)
        return
    build = scan(
        path,
        store=caches.store,
        python=options.python,
        root=root,
        python_path=python_path,
        whole=not options.imports,
    )
    if alone and build.interpreter and build.interpreter.assumed:
        build = _without_interpreter(build, build.interpreter)
    if not host.live and not root.folder and not options.python:
        build = _with_hosts_interpreter(build)
    yield Opened(_with_modules(build, options, caches.fs), caches)


def imported_build(search_path: Sequence[str], options: Options, caches: Caches) -> Inventory:
    """A build that is nothing but Python's path."""
    store = caches.store
    interpreter = (
        given_interpreter(options.python, store, Root())
        if options.python
        else this_interpreter(store)
    )
    folders = map(os.path.abspath, filter(os.path.isdir, search_path))
    standard = (interpreter.stdlib, f"{interpreter.stdlib}/lib-dynload")
    sites = tuple(dict.fromkeys(each for each in folders if each not in standard))
    name = " ".join(options.imports)
    return Inventory(
        name,
        sites[0] if sites else "/",
        Layout.SITE_PACKAGES,
        (),
        outputs=sites,
        sites=sites,
        interpreter=interpreter,
    )


def chosen_interpreter(options: Options, caches: Caches) -> Interpreter | None:
    """That of `--python`, else gpuprobe's own; None under `--sysroot`, where that is no guide."""
    if options.python:
        return given_interpreter(options.python, caches.store, Root(options.sysroot))
    return None if options.sysroot else this_interpreter(caches.store)


def _with_modules(build: Inventory, options: Options, fs: FileSystem) -> Inventory:
    for name in options.imports:
        if not Finder(fs, (".so",)).exists(name, build.sites):
            raise InputError(f"--import {name}: no such module in {build.path}")
    return build


def _wheels_interpreter(
    options: Options, caches: Caches, root: Root, alone: bool
) -> Interpreter | None:
    if options.python:
        return given_interpreter(options.python, caches.store, root)
    if root.folder:
        path = python_in(root.enter("/usr/local")) or python_in(root.enter("/usr"))
        return read_interpreter(path, caches.store, root) if path else None
    return None if alone else this_interpreter(caches.store)


def _without_interpreter(build: Inventory, python: Interpreter) -> Inventory:
    def stays(site: str) -> bool:
        return site not in python.sites or f"{build.root}/".startswith(f"{site}/")

    return build._replace(interpreter=None, sites=tuple(filter(stays, build.sites)))


def _with_hosts_interpreter(build: Inventory) -> Inventory:
    """A venv that links to /usr/bin/python3 runs each host's own, and not this machine's."""
    python = build.interpreter
    if python is None:
        return build
    real = os.path.realpath(python.path)
    if real.startswith("/usr/") and not real.startswith(build.inside):
        links = {f for f in build.files if not f.site and os.path.realpath(f.path) == real}
        files = tuple(file for file in build.files if file not in links)
        return build._replace(files=files, interpreter=python._replace(assumed=True))
    return build
