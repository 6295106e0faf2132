"""The build that a path and the user's options stand for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gpuprobe.elf.errors import BadElfError
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import LOCAL, RootedFS
from gpuprobe.inventory.build import (
    given_interpreter,
    python_location,
    read_inventory,
    this_interpreter,
    with_files,
)
from gpuprobe.inventory.images import refuse_image
from gpuprobe.inventory.interpreter import python_in, read_interpreter
from gpuprobe.inventory.sites import dangling_modules, with_user_site
from gpuprobe.model.build import Interpreter, Inventory, Layout
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options
from gpuprobe.model.renaming import Renaming
from gpuprobe.pyimport.finder import Finder
from gpuprobe.resolve.caches import Caches


class Opened(NamedTuple):
    """A build, with the file system that it is read from."""

    build: Inventory
    caches: Caches
    """A build that is mounted has its own."""
    rename: Renaming = Renaming({})
    """Turns the paths of a mounted wheel into `NAME.whl/MEMBER`."""

    @property
    def folders(self) -> tuple[str, ...]:
        """Those that its files are named from, the most specific first."""
        own = (*self.build.outputs, *self.build.sites)
        folders = {self.rename(self.caches.fs.on_disk(each)) for each in own}
        return tuple(sorted(folders, key=lambda each: (-len(each), each)))


@contextmanager
def open_build(
    path: str,
    options: Options,
    caches: Caches,
    host: Host,
    *,
    alone: bool = False,
    view: Callable[[Caches], Caches] = lambda caches: caches,
) -> Iterator[Opened]:
    """With `alone`, gpuprobe's own interpreter and its packages stand in for nothing.

    `view` gives the files to read in place of the target's.
    """
    folders = host.environment.get("PYTHONPATH", "").split(":")
    others = [os.path.abspath(each) for each in folders if LOCAL.is_dir(each)]
    try:
        location, python, caches = _locate(path, options, caches)
        caches = view(caches)
        if location.lower().endswith(".whl") and caches.fs.is_file(location):
            from gpuprobe.resolve.wheels import mounted_wheel

            python = python or _default_interpreter(caches, alone)
            with mounted_wheel(path, location, caches.fs, python, others) as (build, fs, rename):
                caches = Caches(fs, caches.sysroot, caches.mounts)
                yield Opened(with_modules(build, options, fs), caches, rename)
            return
        if path and not alone:  # Alone, it meets no host's libraries.
            refuse_image(path, location, caches.fs)
        local = not caches.sysroot
        build = read_inventory(
            path,
            caches.store,
            location=location,
            python=python,
            python_path=others,
            local=local,
            whole=not options.imports,
        )
        if alone and build.interpreter and build.interpreter.assumed:
            build = _without_interpreter(build, build.interpreter)
        if not host.live and local and not python:
            build = _with_hosts_interpreter(build, caches)
        build = with_user_site(build, host.environment, caches.fs)
        yield Opened(with_modules(build, options, caches.fs), caches)
    except BadElfError as error:
        # Tables are read on demand, so a file that the loader found sound can still fail.
        raise InputError(f"{error.path or f'a file of {path}'} {error.reason}") from None


def _locate(path: str, options: Options, caches: Caches) -> tuple[str, Interpreter | None, Caches]:
    """The target's own path for `path`, `--python`, and caches in which both can be read."""
    python = python_location(options.python) if options.python else ""
    if isinstance(root := caches.fs, RootedFS) and caches.sysroot:
        from gpuprobe.resolve.sysroot import locate, with_mounts

        path, folders = locate(path, root) if path else ("", [])
        python, more = locate(python, root, program=True) if python else ("", [])
        if mounts := tuple(sorted({*folders, *more})):
            if mounts not in caches.mounted:
                caches.mounted[mounts] = Caches(with_mounts(root, mounts), caches.sysroot, mounts)
            caches = caches.mounted[mounts]
    path, python = (each and os.path.abspath(each) for each in (path, python))
    given = given_interpreter(options.python, python, caches.store) if options.python else None
    return path, given, caches


def imported_build(search_path: Sequence[str], options: Options, caches: Caches) -> Inventory:
    """A build that is nothing but Python's path."""
    interpreter = _locate("", options, caches)[1] or this_interpreter(caches.store)
    folders = map(os.path.abspath, filter(LOCAL.is_dir, search_path))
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
        dangling=tuple(dangling_modules(caches.fs, sites)),
    )


def chosen_interpreter(options: Options, caches: Caches) -> Interpreter | None:
    """That of `--python`, else gpuprobe's own; None under `--sysroot`, where that is no guide."""
    if options.python:
        return _locate("", options, caches)[1]
    return None if options.sysroot else this_interpreter(caches.store)


def with_modules(build: Inventory, options: Options, fs: FileSystem) -> Inventory:
    for name in options.imports:
        if not Finder(fs, (".so",)).exists(name, build.sites):
            raise InputError(f"--import {name}: no such module in {build.path}")
    return build


def _default_interpreter(caches: Caches, alone: bool) -> Interpreter | None:
    """The interpreter that a wheel is checked with, where the user names none."""
    if caches.sysroot:
        path = python_in(caches.fs, "/usr/local") or python_in(caches.fs, "/usr")
        return read_interpreter(path, caches.store) if path else None
    return None if alone else this_interpreter(caches.store)


def _without_interpreter(build: Inventory, python: Interpreter) -> Inventory:
    def stays(site: str) -> bool:
        return site not in python.sites or f"{build.root}/".startswith(f"{site}/")

    return build._replace(interpreter=None, sites=tuple(filter(stays, build.sites)))


def _with_hosts_interpreter(build: Inventory, caches: Caches) -> Inventory:
    """A venv that links to /usr/bin/python3 runs each host's own, and not this machine's."""
    if build.other_python and caches.fs.real(build.other_python.path).startswith("/usr/"):
        build = build._replace(other_python=None)
    python = build.interpreter
    if python is None:
        return build
    real = caches.fs.real(python.path)
    if real.startswith("/usr/") and not real.startswith(build.inside):
        build = with_files(build, caches.store)
        links = {f for f in build.files if not f.site and caches.fs.real(f.path) == real}
        files = tuple(file for file in build.files if file not in links)
        return build._replace(files=files, interpreter=python._replace(assumed=True))
    return build
