"""The build that a path and the user's options stand for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.elf.errors import BadElfError
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import LOCAL, RootedFS
from gpuprobe.images.forms import Form, source_of
from gpuprobe.inventory.build import (
    given_interpreter,
    python_location,
    read_inventory,
    this_interpreter,
    with_files,
)
from gpuprobe.inventory.inputs import is_list, is_saved
from gpuprobe.inventory.interpreter import python_in, read_interpreter
from gpuprobe.inventory.sites import dangling_modules, with_user_site
from gpuprobe.model.build import Interpreter, Inventory, Layout
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options
from gpuprobe.model.renaming import Renaming
from gpuprobe.pyimport.finder import Finder
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.target import Target

if TYPE_CHECKING:
    from gpuprobe.inventory.contents import Contents

Progress = Callable[[str], None]


class Opened(NamedTuple):
    """A build, with the file system that it is read from."""

    build: Inventory
    caches: Caches
    """A build that is mounted has its own."""
    rename: Renaming = Renaming({})
    """Turns the paths of a mounted wheel into `NAME.whl/MEMBER`."""
    contents: Contents | None = None
    """For a whole image, all its builds. `build` is then one of them, at first the largest."""

    def parts(self) -> list[Opened]:
        """Itself, and the other builds of its image."""
        builds = (*self.contents.judged, *self.contents.background) if self.contents else ()
        return [self, *(self._replace(build=each) for each in builds if each is not self.build)]

    def program(self) -> list[Opened]:
        """Itself, or for an image the program that it starts."""
        if not self.contents:
            return [self]
        return [self._replace(build=self.contents.program())]

    @property
    def background(self) -> bool:
        """Whether it is in an image without being what the image is for."""
        return (
            any(each is self.build for each in self.contents.background) if self.contents else False
        )

    @property
    def is_elsewhere(self) -> bool:
        """Whether this machine knows its files by other paths than the target does."""
        return bool(self.caches.sysroot) and isinstance(self.caches.root, RootedFS)

    def target(self, host: Host, options: Options, *, any_runtime: bool = False) -> Target:
        """What an image is meant to be is asked of its largest build alone.

        With `any_runtime`, an image is left as it stands, and its driver is wherever it is sought.
        """
        if self.contents and not any(each is self.build for each in self.contents.judged[:1]):
            options = replace(options, expect=None, expect_arch=None)
        target = Target(host, options, self.caches)
        if not target.image:
            return target
        from gpuprobe.resolve.containers import with_driver
        from gpuprobe.resolve.images import started

        target = started(target, target.image)
        return target if any_runtime else with_driver(target)

    @property
    def folders(self) -> tuple[str, ...]:
        """Those that its files are named from, the most specific first."""
        builds = (each.build for each in self.parts() if not each.background)
        own = [folder for build in builds for folder in (*build.outputs, *build.sites)]
        if self.contents:  # A program's folder says nothing, and its path is short.
            own = ["/", *(each for each in own if each.endswith("-packages"))][
                not self.is_elsewhere :
            ]
        folders = {self.rename(self.caches.fs.on_disk(each)) for each in own}
        return tuple(sorted(folders, key=lambda each: (-len(each), each)))


def target_caches(options: Options, host: Host, progress: Progress | None = None) -> Caches:
    """For the target's files: those of `--sysroot`, or else this machine's."""
    name = options.sysroot
    if name is None:
        return Caches()
    if (source := source_of(name)) and (source.form is not Form.ROOT or options.runtime):
        from gpuprobe.resolve.images import image_caches

        if caches := image_caches(name, source, options, host, progress):
            return caches
    if not LOCAL.is_dir(name):
        raise InputError(f"--sysroot {name}: not a folder or an image")
    root = RootedFS(name)
    return Caches(root, root.folder) if root.folder else Caches()


@contextmanager
def open_build(
    path: str,
    options: Options,
    caches: Caches,
    host: Host,
    *,
    alone: bool = False,
    view: Callable[[Caches], Caches] = lambda caches: caches,
    progress: Progress | None = None,
) -> Iterator[Opened]:
    """With `alone`, gpuprobe's own interpreter and its packages stand in for nothing.

    `view` gives the files to read in place of the target's.
    """
    if is_list(path) and not is_saved(path):
        raise InputError(f"{path} is a list of requirements: give it to `check`, or install it")
    folders = host.environment.get("PYTHONPATH", "").split(":")
    others = [os.path.abspath(each) for each in folders if LOCAL.is_dir(each)]
    try:
        if whole := _whole_image(path, options, caches, host, progress):
            yield _opened_image(path, options, view(whole))
            return
        if caches.image:
            from gpuprobe.resolve.images import python_path, started

            host = started(Target(host, options, caches), caches.image).host
            others = python_path(caches.image, host.environment, caches.fs)
        location, python, caches = _locate(path, options, caches)
        caches = view(caches)
        if location.lower().endswith(".whl") and caches.fs.is_file(location):
            from gpuprobe.resolve.wheels import mounted_wheel

            python = python or default_interpreter(options, caches, alone)
            with mounted_wheel(path, location, caches.fs, python, others) as (build, fs, rename):
                caches = caches.over(fs)
                yield Opened(with_modules(build, options, fs), caches, rename)
            return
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


def _whole_image(
    path: str, options: Options, caches: Caches, host: Host, progress: Progress | None
) -> Caches | None:
    """Those of the image that a path stands for, if it does."""
    if caches.image and path in ("/", options.sysroot):
        return caches
    if caches.last_image and caches.last_image[0] == path:
        from gpuprobe.resolve.images import for_architecture

        return for_architecture(path, caches.last_image[1], options, host, progress)
    if not (source := source_of(path)):
        return None
    if options.sysroot is not None:
        if source.form in (Form.ROOT, Form.ARCHIVE) or caches.fs.lexists(path):
            return None
        raise InputError(f"{path}: an image has its own root; leave out --sysroot")
    from gpuprobe.resolve.images import image_caches

    caches.last_image = None
    if found := image_caches(path, source, options, host, progress):
        caches.last_image = path, {host.machine: found}
    return found


def _opened_image(path: str, options: Options, caches: Caches) -> Opened:
    from gpuprobe.resolve.images import contents_of

    contents = contents_of(path, options, caches)
    build = (*contents.judged, *contents.background)[0]
    return Opened(with_modules(build, options, caches.fs), caches, contents=contents)


def _locate(path: str, options: Options, caches: Caches) -> tuple[str, Interpreter | None, Caches]:
    """The target's own path for `path`, `--python`, and caches in which both can be read."""
    python = python_location(options.python) if options.python else ""
    if caches.sysroot:
        from gpuprobe.resolve.sysroot import locate, with_mounts

        root = caches.fs
        path, folders = locate(path, root) if path else ("", [])
        python, more = locate(python, root, program=True) if python else ("", [])
        if mounts := tuple(sorted({*folders, *more})):
            if mounts not in caches.mounted:
                caches.mounted[mounts] = caches.over(with_mounts(root, mounts), mounts)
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


def default_interpreter(options: Options, caches: Caches, alone: bool) -> Interpreter | None:
    """The interpreter that a wheel is checked with, where the user names none."""
    if caches.image:
        from gpuprobe.resolve.images import python_of

        return python_of(caches.image, options, caches)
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
