"""From a path to the `Inventory` of what it holds."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.soname import is_library_name
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import LOCAL
from gpuprobe.images.forms import hint_for
from gpuprobe.inventory import archives, nix
from gpuprobe.inventory.interpreter import (
    path_entries,
    python_in,
    read_interpreter,
    sites_in,
    version_in,
)
from gpuprobe.inventory.layout import enclosing_prefix, enclosing_site, layout_of, top_modules
from gpuprobe.inventory.sites import dangling_modules
from gpuprobe.inventory.walk import Walk
from gpuprobe.inventory.wrappers import read_wrapper, script_facts, settings_by_program
from gpuprobe.model.build import Interpreter, Inventory, Layout, NativeFile
from gpuprobe.model.errors import InputError, UnsupportedInputError
from gpuprobe.model.nix_store import store_path
from gpuprobe.model.phrases import some

_PREFIXES = (Layout.NIX, Layout.VENV, Layout.CONDA, Layout.PREFIX)
_UNPACK = "unpack into a folder and give that, or for an image its root as --sysroot"
_WITH_SITES = (*_PREFIXES, Layout.SITE_PACKAGES)
_INSTALLED = (Layout.VENV, Layout.CONDA, Layout.PREFIX, Layout.SITE_PACKAGES)


def read_inventory(
    path: str,
    store: ElfCache,
    *,
    location: str | None = None,
    python: Interpreter | None = None,
    python_path: Sequence[str] = (),
    local: bool = True,
    whole: bool = True,
) -> Inventory:
    """`path` is as the user gave it, and `location` its place in the target, if that differs.

    `python_path` is PYTHONPATH. Only a `local` build can run on gpuprobe's own interpreter.
    Unless the `whole` of it is wanted, an environment's files are left to `with_files`.
    """
    fs = store.fs
    given, top = _locate(fs, path, location)
    layout = layout_of(fs, top)
    folder = os.path.dirname(top) if layout is Layout.FILE else top
    outputs = [folder.rstrip("/")]
    if layout is Layout.NIX:
        outputs += nix.sibling_outputs(fs, given, top)
    own = outputs if layout is Layout.NIX else filter(None, [store_path(top)])
    inputs = nix.propagated(fs, own)
    own_sites = list(_own_sites(fs, layout, folder, outputs))
    stale, other = _venv_versions(top, own_sites if layout is Layout.VENV else [], python, store)
    own_sites = [each for each in own_sites if each not in stale]
    walked = whole or not layout.is_environment
    walk = _walk(path, top, layout, outputs, store, stale) if walked else Walk(store)
    programs = [f"{each}/bin/{name}" for each in outputs for name in fs.names(f"{each}/bin")]
    programs = programs if layout is Layout.NIX else []
    scripts = [script_facts(fs, program) for program in programs]
    prefixes = [
        *(outputs if layout in _PREFIXES else filter(None, [enclosing_prefix(folder)])),
        *inputs,
    ]
    version = next(filter(None, map(version_in, own_sites)), None)
    named = [program for program, _ in scripts if program]
    interpreter = python or _own_interpreter(prefixes, named, version, store, local)

    python_file = interpreter.path if interpreter else None
    settings = settings_by_program(fs, [top] if layout is Layout.FILE else programs, python_file)
    if interpreter and interpreter.settings:
        settings.setdefault(interpreter.path, interpreter.settings)

    sites = [*own_sites, *python_path]
    sites += [site for _, listed in scripts for site in listed]
    sites += [site for each in inputs for site in sites_in(fs, each)]
    if interpreter and not (interpreter.assumed and layout in _PREFIXES):
        sites += interpreter.sites
    added = [entry for site in own_sites for entry in path_entries(fs, site)]
    sites += added
    return Inventory(
        path,
        folder,
        layout,
        _place(walk, own_sites, layout),
        outputs=tuple(outputs),
        inputs=tuple(inputs),
        sites=tuple(dict.fromkeys(sites)),
        modules=tuple(_modules(fs, layout, top, own_sites, walk.python_folders)),
        editable=tuple(_editable(fs, added, top) if layout in _WITH_SITES else ()),
        interpreter=interpreter,
        settings=settings,
        oddities=tuple(walk.oddities),
        walked=walked,
        archives=tuple(sorted((*walk.archives, *walk.payloads))),
        stale_sites=stale,
        other_python=other,
        dangling=tuple(dangling_modules(fs, own_sites if layout in _INSTALLED else ())),
    )


def with_files(build: Inventory, store: ElfCache) -> Inventory:
    """The inventory with its native files, where `read_inventory` left them out."""
    if build.walked:
        return build
    outputs = list(build.outputs)
    walk = _walk(build.path, build.root, build.layout, outputs, store, build.stale_sites)
    sites = list(_own_sites(store.fs, build.layout, build.root, outputs))
    return build._replace(files=_place(walk, sites, build.layout), walked=True)


def python_location(python: str) -> str:
    """`--python` is a path, or a name on this machine's PATH."""
    folders = ("", *os.get_exec_path()) if "/" not in python else ()
    paths = (os.path.join(folder, python) for folder in folders)
    return next(filter(LOCAL.is_file, paths), python)


def given_interpreter(python: str, path: str, store: ElfCache) -> Interpreter:
    """`python` is as the user gave it, and `path` its place in the target."""
    if not store.fs.is_file(path):
        raise InputError(f"--python {python}: no such interpreter")
    interpreter = read_interpreter(path, store)
    if not isinstance(store.open(interpreter.path), ElfFile):
        raise InputError(
            f"--python {python}: not an ELF program; for a shim, give the interpreter that it runs"
        )
    return interpreter


def this_interpreter(store: ElfCache) -> Interpreter:
    return read_interpreter(sys.executable, store)._replace(assumed=True)


def _locate(fs: FileSystem, path: str, location: str | None) -> tuple[str, str]:
    """The absolute path as given, and what it stands for."""
    if not path or "\0" in path:
        raise InputError(f"{path!r} is not a path")
    given = location or os.path.abspath(path)
    try:
        fs.stat(given)
    except OSError as error:
        if fs.is_link(given) and isinstance(error, FileNotFoundError):
            target = fs.readlink(given)
            gone = "; the store path was collected" if store_path(target) else ""
            raise InputError(f"{path}: a dangling link to {target}{gone}") from None
        why = (error.strerror or "unreadable").lower()
        raise InputError(f"{path}: {why}{hint_for(path)}") from None
    # A library's $ORIGIN is the folder that it is opened in, so a file's link stays as it is.
    real = fs.real(given)
    return given, real if fs.is_dir(real) else given


def _venv_versions(
    top: str, sites: list[str], given: Interpreter | None, store: ElfCache
) -> tuple[tuple[str, ...], Interpreter | None]:
    """`Inventory.stale_sites` and `other_python`. A venv's link follows its Python's upgrades."""
    path = None if given or not sites else python_in(store.fs, top)
    python = given or (read_interpreter(path, store) if path else None)
    if not (python and python.version and store.fs.exists(python.path)):
        return (), None
    stale = tuple(each for each in sites if version_in(each) not in (python.version, None))
    if len(stale) < len(sites):
        return stale, None
    return (), python if stale and not given else None


def _walk(
    path: str, top: str, layout: Layout, outputs: list[str], store: ElfCache, stale: Sequence[str]
) -> Walk:
    fs, walk = store.fs, Walk(store)
    if layout is Layout.FILE:
        content = store.open(top)
        if isinstance(content, BadElfError) and not top.endswith(".py"):
            unchecked = content.defect in (Defect.FOREIGN, Defect.SPECIAL, Defect.UNREADABLE)
            plain = content.defect in (Defect.NOT_ELF, Defect.EMPTY) and not is_library_name(top)
            wrapper = read_wrapper(fs, top) if plain else None
            head = fs.read_bytes(top, archives.HEAD_BYTES) or b""
            if plain and (archives.is_archive_name(top) or archives.is_zip_application(head)):
                raise UnsupportedInputError(f"{path}: an archive; {_UNPACK}")
            if wrapper is None and (unchecked or plain):
                kind = UnsupportedInputError if content.defect is Defect.FOREIGN else InputError
                raise kind(f"{path} {content.reason}")
            top = wrapper.program if wrapper else top
        walk.native += [] if top.endswith(".py") else [top]
        walk.payloads += [top] if archives.has_payload(content) else []
        return walk
    # A base conda environment also holds its package cache and the other environments.
    skip = [f"{top}/pkgs", f"{top}/envs"] if layout is Layout.CONDA else [*stale]
    skip += ["/dev", "/proc", "/sys"] if top == "/" else []
    for output in outputs:
        walk.add(output, skip)
    if not walk.entries:
        raise InputError(f"{path}: {walk.oddities[0].what if walk.oddities else 'an empty folder'}")
    contents = (store.open(each) for each in walk.native)
    linux = any(not isinstance(c, BadElfError) or c.defect is not Defect.FOREIGN for c in contents)
    launchers_only = walk.python_folders and walk.foreign == walk.launchers
    if walk.foreign and not linux and not launchers_only:
        raise UnsupportedInputError(
            f"{path} holds only Mach-O or PE binaries; gpuprobe checks Linux builds"
        )
    bare = layout is Layout.FOLDER and not walk.native and not walk.python_folders
    if bare and any(name.lower().endswith(".whl") for name in fs.names(top)):
        raise InputError(f"{path}: a folder of wheels; name them, as in {path.rstrip('/')}/*.whl")
    if walk.archives and len(walk.archives) == walk.files:
        names = some(sorted(map(os.path.basename, walk.archives)))
        raise UnsupportedInputError(f"{path} holds only archives ({names}); {_UNPACK}")
    if not walk.files:
        raise InputError(f"{path}: an empty folder, with nothing but folders in it")
    return walk


def _own_sites(fs: FileSystem, layout: Layout, folder: str, outputs: list[str]) -> Iterator[str]:
    if layout in _PREFIXES:
        for output in outputs:
            yield from sites_in(fs, output)
    else:
        yield enclosing_site(fs, folder) or folder


def _own_interpreter(
    prefixes: list[str],
    named: list[str],
    version: tuple[int, int] | None,
    store: ElfCache,
    local: bool,
) -> Interpreter | None:
    """The build's own, else this one if it is of the version that the build is laid out for."""
    fs, prefixes = store.fs, prefixes if local else [*prefixes, "/usr/local", "/usr"]
    for path in (*filter(None, (python_in(fs, each, version) for each in prefixes)), *named):
        interpreter = read_interpreter(path, store)
        content = store.open(interpreter.path)
        script = isinstance(content, BadElfError) and content.defect is Defect.NOT_ELF
        if not script and version in (None, interpreter.version):
            return interpreter
    fits = version in (None, sys.version_info[:2]) and local
    return this_interpreter(store) if fits else None


def _place(walk: Walk, sites: list[str], layout: Layout) -> tuple[NativeFile, ...]:
    """In a plain folder, only the subfolders that hold Python code are packages."""
    paths = sorted(walk.native)
    files = [
        NativeFile(path, next((site for site in sites if path.startswith(site + "/")), None))
        for path in paths
    ]
    if layout not in (Layout.FOLDER, Layout.FILE) or sites[0].endswith("-packages"):
        return tuple(files)
    if layout is Layout.FILE and any(os.path.dirname(path) != sites[0] for path in paths):
        return tuple(files)
    tagged = (each for each in paths if ".cpython-" in each or ".abi3" in each)
    code = (*(f"{folder}/" for folder in walk.python_folders), *tagged)
    packages = {NativeFile(each, sites[0]).package for each in code}
    return tuple(file if file.package in packages else NativeFile(file.path) for file in files)


def _modules(
    fs: FileSystem, layout: Layout, top: str, sites: list[str], python_folders: set[str]
) -> Iterator[str]:
    """An environment holds all that it imports, so only the other layouts have any."""
    if layout.is_environment or (layout is Layout.FILE and not top.endswith(".py")):
        return
    for site in sites:
        if top.startswith(site + "/"):
            yield (
                top[len(site) + 1 :].removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            )
            continue
        tops = {
            each[len(site) + 1 :].partition("/")[0]
            for each in python_folders
            if each.startswith(site + "/")
        }
        yield from top_modules(fs, site, tops)


def _editable(fs: FileSystem, folders: list[str], top: str) -> Iterator[str]:
    """Only their imports are followed: a source tree also holds stale and unfinished builds."""
    for folder in folders:
        if not f"{folder}/".startswith(f"{top}/") and not folder.endswith("-packages"):
            for name in fs.names(folder):
                package = name.isidentifier() and fs.is_file(f"{folder}/{name}/__init__.py")
                if package and name not in ("test", "tests", "examples", "benchmarks"):
                    yield name
