"""From a path to the `Build` that it holds."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.root import Root
from gpuprobe.folders import names_in
from gpuprobe.inventory import nix
from gpuprobe.inventory.deferred import Deferred
from gpuprobe.inventory.interpreter import (
    path_entries,
    python_in,
    read_interpreter,
    sites_in,
    version_in,
)
from gpuprobe.inventory.layout import enclosing_prefix, enclosing_site, layout_of, top_modules
from gpuprobe.inventory.walk import Walk
from gpuprobe.inventory.wrappers import read_wrapper, script_facts
from gpuprobe.model.build import Interpreter, Inventory, Layout, NativeFile
from gpuprobe.model.errors import InputError, UnsupportedInputError
from gpuprobe.model.nix_store import store_path
from gpuprobe.packages.metadata import is_library_name

_PREFIXES = (Layout.NIX, Layout.VENV, Layout.CONDA, Layout.PREFIX)
_WITH_SITES = (*_PREFIXES, Layout.SITE_PACKAGES)


def scan(
    path: str,
    *,
    store: ElfCache,
    python: str | None = None,
    root: Root | None = None,
    python_path: Sequence[str] = (),
    whole: bool = True,
) -> Inventory:
    """`python_path` is PYTHONPATH: where else to look for what the build imports.

    Unless the `whole` of it is wanted, an environment is walked only once its files are asked for.
    """
    root = root or Root()
    given, top = _locate(path, root)
    layout = layout_of(top, root)
    folder = os.path.dirname(top) if layout is Layout.FILE else top
    outputs = [folder]
    if layout is Layout.NIX:
        outputs += nix.sibling_outputs(given, top, root)
    inputs = nix.propagated(
        outputs if layout is Layout.NIX else filter(None, [store_path(top)]), root
    )
    own_sites = list(_own_sites(layout, folder, outputs, root))

    def walked() -> tuple[Walk, Sequence[NativeFile]]:
        walk = _walk(path, top, layout, outputs, store, root)
        return walk, _place(sorted(walk.native), own_sites, layout, walk.python_folders)

    later = layout.is_environment and not whole
    walk, files = (Walk(store, root), Deferred(lambda: walked()[1])) if later else walked()
    programs = [f"{each}/bin/{name}" for each in outputs for name in names_in(f"{each}/bin")]
    programs = programs if layout is Layout.NIX else []
    scripts = [script_facts(root.follow(program)) for program in programs]
    prefixes = [
        *(outputs if layout in _PREFIXES else filter(None, [enclosing_prefix(folder)])),
        *inputs,
    ]
    version = next(filter(None, map(version_in, own_sites)), None)
    if python:
        interpreter: Interpreter | None = given_interpreter(python, store, root)
    else:
        named = [root.enter(program) for program, _ in scripts if program]
        interpreter = _own_interpreter(prefixes, named, version, store, root)

    sites = [*own_sites, *python_path]
    sites += [root.enter(site) for _, listed in scripts for site in listed]
    sites += [site for each in inputs for site in sites_in(each, root)]
    if interpreter and not (interpreter.assumed and layout in _PREFIXES):
        sites += interpreter.sites
    added = [entry for site in own_sites for entry in path_entries(site, root)]
    sites += added
    return Inventory(
        path,
        folder,
        layout,
        files,
        outputs=tuple(outputs),
        inputs=tuple(inputs),
        sites=tuple(dict.fromkeys(sites)),
        modules=tuple(_modules(layout, top, own_sites, walk.python_folders)),
        editable=tuple(_editable(added, top) if layout in _WITH_SITES else ()),
        interpreter=interpreter,
        wrapped=_wrapped([top] if layout is Layout.FILE else programs, root),
        oddities=tuple(walk.oddities),
    )


def given_interpreter(python: str, store: ElfCache, root: Root) -> Interpreter:
    """`--python`: a path, or a name on PATH."""
    folders = os.get_exec_path() if "/" not in python else ()
    paths = [os.path.abspath(python), *(os.path.abspath(f"{each}/{python}") for each in folders)]
    paths = [root.enter(paths[0]), *paths] if python.startswith("/") else paths
    path = next((each for each in paths if os.path.isfile(root.follow(each))), None)
    if path is None:
        raise InputError(f"--python {python}: no such interpreter")
    interpreter = read_interpreter(path, store, root)
    if not isinstance(store.open(root.follow(interpreter.path)), ElfFile):
        raise InputError(
            f"--python {python}: not an ELF program; for a shim, give the interpreter that it runs"
        )
    return interpreter


def this_interpreter(store: ElfCache) -> Interpreter:
    return read_interpreter(sys.executable, store, Root())._replace(assumed=True)


def _locate(path: str, root: Root) -> tuple[str, str]:
    """The absolute path as given, and what it stands for."""
    if not path or "\0" in path:
        raise InputError(f"{path!r} is not a path")
    given = os.path.abspath(path)
    if root.folder:
        given = os.path.join(os.path.realpath(os.path.dirname(given)), os.path.basename(given))
        if not os.path.lexists(given) and path.startswith("/"):
            given = root.enter(os.path.normpath(path))
    try:
        os.stat(root.follow(given))
    except OSError as error:
        if os.path.islink(given) and isinstance(error, FileNotFoundError):
            target = os.readlink(given)
            gone = "; the store path was collected" if store_path(target) else ""
            raise InputError(f"{path}: a dangling link to {target}{gone}") from None
        raise InputError(f"{path}: {(error.strerror or 'unreadable').lower()}") from None
    # A library's $ORIGIN is the folder that it is opened in, so a file's link stays as it is.
    real = root.real(given)
    return given, real if os.path.isdir(real) else given


def _walk(
    path: str, top: str, layout: Layout, outputs: list[str], store: ElfCache, root: Root
) -> Walk:
    walk = Walk(store, root)
    if layout is Layout.FILE:
        content = store.open(root.follow(top))
        if isinstance(content, BadElfError) and not top.endswith(".py"):
            unchecked = content.defect in (Defect.FOREIGN, Defect.SPECIAL, Defect.UNREADABLE)
            plain = content.defect in (Defect.NOT_ELF, Defect.EMPTY) and not is_library_name(top)
            wrapper = read_wrapper(root.follow(top)) if plain else None
            if wrapper is None and (unchecked or plain):
                kind = UnsupportedInputError if content.defect is Defect.FOREIGN else InputError
                raise kind(f"{path} {content.reason}")
            top = root.enter(wrapper.program) if wrapper else top
        walk.native += [] if top.endswith(".py") else [top]
        return walk
    # A base conda environment also holds its package cache and the other environments.
    skip = [f"{top}/pkgs", f"{top}/envs"] if layout is Layout.CONDA else []
    skip += [f"{top}/{name}" for name in ("dev", "proc", "sys") if top == root.folder]
    for output in outputs:
        walk.add(output, skip)
    if not walk.entries:
        raise InputError(f"{path}: {walk.oddities[0].what if walk.oddities else 'an empty folder'}")
    contents = (store.open(root.follow(each)) for each in walk.native)
    linux = any(not isinstance(c, BadElfError) or c.defect is not Defect.FOREIGN for c in contents)
    launchers_only = walk.python_folders and walk.foreign == walk.launchers
    if walk.foreign and not linux and not launchers_only:
        raise UnsupportedInputError(
            f"{path} holds only Mach-O or PE binaries; gpuprobe checks Linux builds"
        )
    # A Nix `dist` output is such a folder too, but its wheel is checked where it was installed.
    bare = layout is Layout.FOLDER and not walk.native and not walk.python_folders
    if bare and any(name.lower().endswith(".whl") for name in names_in(top)):
        raise InputError(f"{path}: a folder of wheels; name them, as in {path.rstrip('/')}/*.whl")
    if not walk.files:
        raise InputError(f"{path}: an empty folder, with nothing but folders in it")
    return walk


def _own_sites(layout: Layout, folder: str, outputs: list[str], root: Root) -> Iterator[str]:
    if layout in _PREFIXES:
        for output in outputs:
            yield from sites_in(output, root)
    else:
        yield enclosing_site(folder) or folder


def _own_interpreter(
    prefixes: list[str],
    named: list[str],
    version: tuple[int, int] | None,
    store: ElfCache,
    root: Root,
) -> Interpreter | None:
    """The build's own, else this one if it is of the version that the build is laid out for."""
    if root.folder:
        prefixes = [*prefixes, root.enter("/usr/local"), root.enter("/usr")]
    for path in (*filter(None, (python_in(each, version) for each in prefixes)), *named):
        interpreter = read_interpreter(path, store, root)
        content = store.open(root.follow(interpreter.path))
        script = isinstance(content, BadElfError) and content.defect is Defect.NOT_ELF
        if not script and version in (None, interpreter.version):
            return interpreter
    fits = version in (None, sys.version_info[:2]) and not root.folder
    return this_interpreter(store) if fits else None


def _place(
    paths: list[str], sites: list[str], layout: Layout, python_folders: set[str]
) -> tuple[NativeFile, ...]:
    """In a plain folder, only the subfolders that hold Python code are packages."""
    files = [
        NativeFile(path, next((site for site in sites if path.startswith(site + "/")), None))
        for path in paths
    ]
    if layout not in (Layout.FOLDER, Layout.FILE) or sites[0].endswith("-packages"):
        return tuple(files)
    if layout is Layout.FILE and any(os.path.dirname(path) != sites[0] for path in paths):
        return tuple(files)
    tagged = (each for each in paths if ".cpython-" in each or ".abi3." in each)
    code = (*(f"{folder}/" for folder in python_folders), *tagged)
    packages = {NativeFile(each, sites[0]).package for each in code}
    return tuple(file if file.package in packages else NativeFile(file.path) for file in files)


def _modules(layout: Layout, top: str, sites: list[str], python_folders: set[str]) -> Iterator[str]:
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
        yield from top_modules(site, tops)


def _editable(folders: list[str], top: str) -> Iterator[str]:
    """Only their imports are followed: a source tree also holds stale and unfinished builds."""
    for folder in folders:
        if not f"{folder}/".startswith(f"{top}/") and not folder.endswith("-packages"):
            for name in names_in(folder):
                package = name.isidentifier() and os.path.isfile(f"{folder}/{name}/__init__.py")
                if package and name not in ("test", "tests", "examples", "benchmarks"):
                    yield name


def _wrapped(programs: list[str], root: Root) -> Mapping[str, Mapping[str, str]]:
    wrappers = filter(None, (read_wrapper(root.follow(program)) for program in programs))
    return {root.enter(each.program): each.variables for each in wrappers if each.variables}
