"""The dynamic loader that a program names, and what was compiled into it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import Architecture
from gpuprobe.loader.system import System
from gpuprobe.model.nix_store import store_name, store_path
from gpuprobe.model.version import Version, split_node

# Each architecture's loader (glibc's ABI list) and multiarch folder (Debian's list of tuples).
_CONVENTIONS = {
    "x86_64": ("/lib64/ld-linux-x86-64.so.2", "x86_64-linux-gnu"),
    "i686": ("/lib/ld-linux.so.2", "i386-linux-gnu"),
    "x32": ("/libx32/ld-linux-x32.so.2", "x86_64-linux-gnux32"),
    "aarch64": ("/lib/ld-linux-aarch64.so.1", "aarch64-linux-gnu"),
    "armv7l": ("/lib/ld-linux-armhf.so.3", "arm-linux-gnueabihf"),
    "ppc64le": ("/lib64/ld64.so.2", "powerpc64le-linux-gnu"),
    "ppc64": ("/lib64/ld64.so.1", "powerpc64-linux-gnu"),
    "s390x": ("/lib/ld64.so.1", "s390x-linux-gnu"),
    "riscv64": ("/lib/ld-linux-riscv64-lp64d.so.1", "riscv64-linux-gnu"),
    "loongarch64": ("/lib64/ld-linux-loongarch-lp64d.so.1", "loongarch64-linux-gnu"),
}
_SYSTEM_CACHE = "/etc/ld.so.cache"
_DEFAULT_FOLDERS = re.compile(rb"(?:/[!-~]{2,200}/\0)+")
_LARGEST_LOADER = 4 << 20
# Source: nix-ld's src/main.rs, and nixpkgs' nixos/modules/config/stub-ld.nix.
_NIX_LD_FOLDER = "/run/current-system/sw/share/nix-ld/lib"
_NIX_LD_MARK = b"NIX_LD_LIBRARY_PATH"
_STUB_MARK = b"NixOS cannot run dynamically linked executables"


class DynamicLinker(NamedTuple):
    """One `ld.so`, with what was compiled into it."""

    architecture: Architecture
    path: str
    """As programs name it."""
    elf: ElfFile | None
    """None where the system lacks it, or only a profile tells of it."""
    glibc: Version | None
    default_folders: tuple[str, ...]
    cache: str
    preload_file: str
    lib: str
    """What `$LIB` means."""
    musl: bool = False
    hwcaps: bool | None = None
    """Whether its file shows that it searches glibc-hwcaps, which Red Hat has backported."""
    library_path: str = ""
    """What nix-ld, which started it, puts after LD_LIBRARY_PATH."""
    nix_ld: bool = False
    """The file is no loader, but nix-ld."""
    stub: bool = False
    """The file is NixOS's stand-in, which only prints an error."""

    @property
    def reads_system_cache(self) -> bool:
        return self.cache == _SYSTEM_CACHE


def multiarch(architecture: Architecture) -> str:
    name = str(architecture)
    return _CONVENTIONS.get(name, ("", f"{name}-linux-gnu"))[1]


def usual_loader(architecture: Architecture) -> str:
    return _CONVENTIONS.get(str(architecture), ("/lib/ld.so.1", ""))[0]


def loader_of_library(system: System, library: ElfFile) -> str | None:
    """A library names no loader, but one from Nix or for musl shows whose libc it is for."""
    if any(name == "libc.so" or name.startswith("libc.musl") for name in library.needed):
        return f"/lib/ld-musl-{library.architecture}.so.1"
    name = os.path.basename(usual_loader(library.architecture))
    for folder in library.own_folders:
        if _is_store_glibc(folder) and system.open(system.locate(f"{folder}/{name}") or ""):
            return f"{folder}/{name}"
    return None


def find_runtime(
    system: System,
    architecture: Architecture,
    path: str | None,
    environment: Mapping[str, str] | None = None,
) -> DynamicLinker:
    """The loader at `path`, or else the system's usual one; for nix-ld, the one that it starts."""
    runtime = _runtime_at(system, architecture, path or usual_loader(architecture))
    if not runtime.nix_ld:
        return runtime
    variables = system.host.environment if environment is None else environment
    loader, folders = (
        variables.get(f"{name}_{architecture}_linux", variables.get(name, default))
        for name, default in (("NIX_LD", ""), ("NIX_LD_LIBRARY_PATH", _NIX_LD_FOLDER))
    )
    real = system.fs.real(os.path.join("/", loader or f"{_NIX_LD_FOLDER}/ld.so"))
    return _runtime_at(system, architecture, real)._replace(library_path=folders)


def _runtime_at(system: System, architecture: Architecture, path: str) -> DynamicLinker:
    here = system.locate(path)
    elf = system.open(here) if here else None
    lib = f"lib/{multiarch(architecture)}"
    wide = ("/lib64", "/usr/lib64") if architecture.bits == 64 else ()
    libc = system.host.libc
    runtime = DynamicLinker(
        architecture,
        path,
        None,
        libc.version if libc and libc.name == "glibc" else None,
        (f"/{lib}", f"/usr/{lib}", *wide, "/lib", "/usr/lib"),
        _SYSTEM_CACHE,
        "/etc/ld.so.preload",
        lib,
        musl="ld-musl" in path,
    )
    if here and isinstance(elf, ElfFile) and elf.architecture == architecture:
        try:
            runtime = _as_compiled(runtime._replace(elf=elf), elf, system, here)
        except BadElfError:
            runtime = runtime._replace(elf=elf)
    return _as_nix_patches(runtime) if _is_store_glibc(path) else runtime


def _as_compiled(runtime: DynamicLinker, elf: ElfFile, system: System, here: str) -> DynamicLinker:
    data = elf.source.read_up_to(0, _LARGEST_LOADER)
    if not elf.soname:
        runtime = runtime._replace(nix_ld=_NIX_LD_MARK in data, stub=_STUB_MARK in data)
    runtime = runtime._replace(hwcaps=b"glibc-hwcaps" in data)
    runs = (found[0] for found in _DEFAULT_FOLDERS.finditer(data) if b"/lib" in found[0])
    if run := next(runs, None):
        folders = tuple(os.fsdecode(each[:-1]) for each in run.split(b"\0")[:-1])
        lib = runtime.lib if folders[0].endswith(runtime.lib) else os.path.basename(folders[0])
        runtime = runtime._replace(default_folders=folders, lib=lib)
    if (end := data.find(b"/etc/ld.so.cache\0")) >= 0:
        prefix = data[data.rfind(0, 0, end) + 1 : end]
        if re.fullmatch(rb"/[!-~]+", prefix):
            runtime = runtime._replace(cache=os.fsdecode(prefix) + _SYSTEM_CACHE)
    # The loader states its release from 2.33; before that, libc's newest version node tells.
    if release := re.search(rb"release version (\d{1,3}\.\d{1,3})", data):
        return runtime._replace(glibc=Version(release[1].decode()))
    libc = system.open(os.path.dirname(system.fs.real(here)) + "/libc.so.6")
    nodes = libc.symbols.nodes.values() if isinstance(libc, ElfFile) else ()
    releases = [number for family, number in map(split_node, nodes) if family == "GLIBC" and number]
    return runtime._replace(glibc=max(releases, default=None))


def _is_store_glibc(path: str) -> bool:
    store = store_path(path)
    return store is not None and "glibc" in store_name(store)[0]


def _as_nix_patches(runtime: DynamicLinker) -> DynamicLinker:
    """nixpkgs' glibc looks at nothing of the host's but its own preload file."""
    store = store_path(runtime.path)
    trusted = filter(store_path, runtime.default_folders)
    return runtime._replace(
        default_folders=tuple(dict.fromkeys((f"{store}/lib", *trusted))),
        cache=f"{store}{_SYSTEM_CACHE}",
        preload_file="/etc/ld-nix.so.preload",
        lib="lib",
    )
