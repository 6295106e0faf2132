"""What the steps of a plan would do to the target, in memory only."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import PF_X, PT_GNU_STACK, Architecture, Segment, architecture_named
from gpuprobe.fixes.actions import (
    Action,
    AddRunpath,
    EditLibraryPath,
    Install,
    Patch,
    Patchelf,
    SetEnv,
    Symlink,
)
from gpuprobe.fixes.wheels import install_wheel
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.overlay import OverlayFS
from gpuprobe.model.build import Installer
from gpuprobe.model.host import Host

_ET_DYN = 3


class Fetched(NamedTuple):
    """One way to carry out an install, with the real files that it would put in place."""

    install: Install
    """As it is to be printed: it may name other versions than were asked for."""
    wheels: tuple[FileSystem, ...]
    """Each is a wheel's archive, or a folder that wheels were installed in."""


Fetch = Callable[[Install], Iterable[Fetched]]
"""The ways to try, the best first; none where the files cannot be had."""


class Effect(NamedTuple):
    """An action in the target's own paths, with what is known of its outcome."""

    action: Action
    wheels: tuple[FileSystem, ...] = ()
    hosts: frozenset[str] = frozenset()
    """The names of those that a system package is for."""

    @property
    def is_real(self) -> bool:
        """Whether the overlay shows the very files and variables that it would leave."""
        return bool(self.wheels) or isinstance(
            self.action, Patch | Symlink | SetEnv | EditLibraryPath
        )

    @property
    def is_promise(self) -> bool:
        """Whether libraries are taken on a table's word, with stand-ins that define anything."""
        return not self.wheels and isinstance(self.action, Install) and bool(self.action.provides)


def with_files(fs: FileSystem, effects: Sequence[Effect], host: Host) -> FileSystem:
    overlay = OverlayFS(fs)
    for action, wheels, _ in effects:
        if wheels and isinstance(action, Install) and action.tool:
            for wheel in wheels:
                install_wheel(overlay, wheel, action.tool.folder, action.replaces)
        elif isinstance(action, Symlink):
            with suppress(OSError):  # Then `ln` would fail too, and the fault stays.
                overlay.link(action.link, action.target)
    machine = architecture_named(host.machine or os.uname().machine)
    for path in _promised(fs, effects):
        with suppress(OSError):
            overlay.write(path, _empty_library(machine) if machine else b"")
    return overlay


def patch_headers(store: ElfCache, effects: Iterable[Effect]) -> None:
    """Edits the records of a new cache as patchelf would edit the files."""
    for action in (each.action for each in effects):
        elf = store.open(action.file) if isinstance(action, Patch) else None
        if not isinstance(elf, ElfFile):
            continue
        match action:
            case AddRunpath():
                folders = ":".join(filter(None, (elf.runpath or elf.rpath, action.folder)))
                elf.rpath, elf.runpath = (folders, None) if action.rpath else (None, folders)
            case Patchelf(options=("--add-needed", name)):
                elf.needed = (name, *elf.needed)
            case Patchelf(options=("--clear-execstack",)):
                stack = elf.segment(PT_GNU_STACK) or Segment(PT_GNU_STACK, 6, 0, 0, 0, 0, 0)
                elf.segments = (stack._replace(flags=stack.flags & ~PF_X), *elf.segments)


def changed_host(host: Host, effects: Iterable[Effect], fs: FileSystem) -> Host:
    effects = [each for each in effects if not each.hosts or host.name in each.hosts]
    environment, libraries = dict(host.environment), host.libraries
    for action in (each.action for each in effects):
        if isinstance(action, SetEnv | EditLibraryPath):
            environment = action.applied(environment)
        elif isinstance(action, Install) and action.installer is Installer.SYSTEM and libraries:
            libraries = {**libraries, **dict.fromkeys(action.provides, ())}
    promised = frozenset(map(fs.real, _promised(fs, effects)))
    return replace(host, environment=environment, libraries=libraries, promised=promised)


def _promised(fs: FileSystem, effects: Iterable[Effect]) -> Iterator[str]:
    for action in (each.action for each in effects if each.is_promise):
        assert isinstance(action, Install) and action.tool
        folder = action.tool.folder + ("/lib" if action.installer is Installer.CONDA else "")
        if action.installer is Installer.SYSTEM:
            folder = "/usr/lib64" if fs.exists("/usr/lib64/libc.so.6") else "/usr/lib"
        yield from (f"{folder}/{name}" for name in action.provides)


def _empty_library(machine: Architecture) -> bytes:
    """An ELF header and no more. `Host.promised` tells the loader not to look inside."""
    identity = b"\x7fELF" + bytes((machine.bits // 32, 1 if machine.little else 2, 1))
    fields = struct.pack(f"{machine.order}HHI", _ET_DYN, machine.machine, 1)
    return (identity.ljust(16, b"\0") + fields).ljust(64, b"\0")
