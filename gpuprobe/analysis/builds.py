"""The build that a path and the user's options stand for."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol, TypeVar

from gpuprobe.analysis.session import Session
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.root import Root
from gpuprobe.model.build import Build, Interpreter, Layout
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options
from gpuprobe.python.finder import Finder
from gpuprobe.scan.build import given_interpreter, scan, this_interpreter
from gpuprobe.scan.inputs import is_wheel
from gpuprobe.scan.interpreter import python_in, read_interpreter

T = TypeVar("T")


class Rename(Protocol):
    def __call__(self, value: T, /) -> T: ...


def _unchanged(value: T) -> T:
    return value


class Opened(NamedTuple):
    build: Build
    session: Session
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
    path: str, options: Options, session: Session, host: Host, *, alone: bool = False
) -> Iterator[Opened]:
    """With `alone`, gpuprobe's own interpreter and its packages stand in for nothing."""
    try:
        with _open_build(path, options, session, host, alone) as opened:
            yield opened
    except BadElfError as error:
        # Tables are read on demand, so a file that the loader found sound can still fail.
        raise InputError(f"{error.path or f'a file of {path}'} {error.reason}") from None


@contextmanager
def _open_build(
    path: str, options: Options, session: Session, host: Host, alone: bool
) -> Iterator[Opened]:
    root = Root(options.sysroot)
    folders = host.environment.get("PYTHONPATH", "").split(":")
    python_path = [os.path.abspath(each) for each in folders if each and os.path.isdir(each)]
    if is_wheel(path):
        from gpuprobe.analysis.wheels import installed

        session = Session()
        python = _wheels_interpreter(options, session, root, alone)
        with installed(path, python, python_path, session.store, root) as (build, rename):
            yield Opened(_with_modules(build, options), session, rename)
        return
    build = scan(
        path,
        store=session.store,
        python=options.python,
        root=root,
        python_path=python_path,
        whole=not options.imports,
    )
    if alone and build.interpreter and build.interpreter.assumed:
        build = _without_interpreter(build, build.interpreter)
    if not host.live and not root.folder and not options.python:
        build = _with_hosts_interpreter(build)
    yield Opened(_with_modules(build, options), session)


def imported_build(search_path: Sequence[str], options: Options, session: Session) -> Build:
    """A build that is nothing but Python's path."""
    store = session.store
    interpreter = (
        given_interpreter(options.python, store, Root())
        if options.python
        else this_interpreter(store)
    )
    folders = map(os.path.abspath, filter(os.path.isdir, search_path))
    standard = (interpreter.stdlib, f"{interpreter.stdlib}/lib-dynload")
    sites = tuple(dict.fromkeys(each for each in folders if each not in standard))
    name = " ".join(options.imports)
    return Build(
        name,
        sites[0] if sites else "/",
        Layout.SITE_PACKAGES,
        (),
        outputs=sites,
        sites=sites,
        interpreter=interpreter,
    )


def _with_modules(build: Build, options: Options) -> Build:
    for name in options.imports:
        if not Finder((".so",)).exists(name, build.sites):
            raise InputError(f"--import {name}: no such module in {build.path}")
    return build


def _wheels_interpreter(
    options: Options, session: Session, root: Root, alone: bool
) -> Interpreter | None:
    if options.python:
        return given_interpreter(options.python, session.store, root)
    if root.folder:
        path = python_in(root.enter("/usr/local")) or python_in(root.enter("/usr"))
        return read_interpreter(path, session.store, root) if path else None
    return None if alone else this_interpreter(session.store)


def _without_interpreter(build: Build, python: Interpreter) -> Build:
    def stays(site: str) -> bool:
        return site not in python.sites or f"{build.root}/".startswith(f"{site}/")

    return build._replace(interpreter=None, sites=tuple(filter(stays, build.sites)))


def _with_hosts_interpreter(build: Build) -> Build:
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
