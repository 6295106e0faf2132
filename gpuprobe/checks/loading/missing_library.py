"""`missing-library`: no search finds a library."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading import remedies
from gpuprobe.checks.loading.cases import Case, Diagnosis, Library, Problem, grouped, use_of
from gpuprobe.checks.loading.copies import Copies
from gpuprobe.checks.loading.suppliers import (
    Supplier,
    cuda_hint,
    paths_in_wheel,
    supplier_of,
    unmet_requirement,
)
from gpuprobe.checks.loading.wording import diagnostic_of, name_of, severity_of
from gpuprobe.checks.loading.wrong_architecture import ForeignFile
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.soname import stem
from gpuprobe.fixes.actions import (
    Action,
    AddRunpath,
    Install,
    Manual,
    Patchelf,
    RunCommand,
    SetEnv,
    Symlink,
    SystemPackage,
)
from gpuprobe.loader.records import Failure, Missing, MissingVersion, Place, Undefined, Via
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.finding import Rule
from gpuprobe.model.importance import Importance
from gpuprobe.model.nix_store import store_path
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import Use
from gpuprobe.packages.known import package_rows
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.supplier_table import is_back_end
from gpuprobe.resolve.variants import family_of, is_for_gpus


class MissingLibrary(NamedTuple):
    """Libraries that are not found, for one cause."""

    use: Use
    names: tuple[str, ...]
    """Several where one cause loses them all."""
    searched: tuple[Place, ...]
    copies: tuple[Library, ...] = ()
    """Of that name, off the search path."""
    other_versions: tuple[str, ...] = ()
    passed_over: tuple[tuple[str, str], ...] = ()
    collected: tuple[str, ...] = ()
    """Store paths on the search path that do not exist."""
    recorded_by: Origin | None = None
    """The distribution that installed a file of that name, now gone."""
    requirement: str | None = None
    """A requirement of the file's distribution that would bring it, and is not installed."""
    neighbours: tuple[str, ...] = ()
    """Other libraries of the build, which may tell the CUDA release."""
    variants: tuple[str, ...] = ()
    """The files of a family of which none loads."""
    link: Symlink | None = None
    """What would give that name to a file in a searched folder that has it as its SONAME."""
    framework: Library | None = None
    """A library of the installed framework, of which only other releases have these."""
    private: bool = False
    """The first of `copies` is another package's, for its own use."""
    together: tuple[str, ...] = ()
    """Those of `names` that one of the `variants` needs."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use, name = self.use, name_of(self.names[0])
        itself = self.names[0] == use.file
        state, fixes = self._account(name)
        names = some([each if "/" in each and not itself else name_of(each) for each in self.names])
        evidence = [("file", state)] if itself else [("needs", names), ("but", state)]
        user = name_of(use.file)
        if variants := [name_of(each) for each in self.variants]:
            evidence.append(("family", f"none of {some(variants)} loads"))
            user += f", and each of its {len(variants) - 1} variants,"
        if self.searched:
            evidence.append(("looked", _places(self.searched)))
        evidence += [("skipped", f"{path} ({why})") for path, why in self.passed_over[:2]]
        fault = f"{name} cannot be loaded:" if itself else f"{user} needs {names}, but"
        return diagnostic_of(
            self,
            Rule.MISSING_LIBRARY,
            severity_of(use, require_gpu),
            name,
            f"{fault} {state}",
            fixes,
            evidence,
            Symptoms(not_found=[name_of(each) for each in self.names]),
            libraries=list(self.names),
            searched=[{"folder": folder, "via": via.value} for folder, via in self.searched],
            copies=[each.path for each in self.copies],
            other_versions=list(self.other_versions),
            passed_over=[{"path": path, "why": why} for path, why in self.passed_over],
            collected=list(self.collected),
            variants=list(self.variants),
        )

    def _account(self, name: str) -> tuple[str, list[Action]]:
        """What became of the library, and what brings it back."""
        use, others = self.use, self.other_versions
        if self.collected:
            gone = f"the store path {some(self.collected)} is gone"
            fetch = ("nix-store", "--realise", *self.collected)
            return f"{gone}: it was garbage-collected, or never copied here", [
                RunCommand(fetch, mends=True, before="fetch it again: "),
                Manual("rebuild, and keep the result as a GC root", separator="; or "),
            ]
        if self.recorded_by:
            state = f"it is gone, though {self.recorded_by} installed it"
            return state, [remedies.reinstall(self.recorded_by)]
        if "/" in self.names[0]:
            return _account_of_path(use, self.names[0])
        if self.link:
            library = f"{os.path.dirname(self.link.link)}/{self.link.target}"
            return f"{library} is that library, and has no link of that name", [self.link]
        if self.framework:
            has = f"comes with {name_of(others[0])}" if others else "has none"
            state = f"{self.framework.origin} {has}: {use.origin} is built for another release"
            return state, remedies.match(use, self.framework, self.requirement)
        if self.requirement:
            state = (
                f"only {name_of(others[0])} is installed, though {self.requirement} is required"
                if others
                else f"{use.origin.name} requires {self.requirement}, which is not installed"
            )
            paths = paths_in_wheel(self.requirement, self.names)
            paths = paths if len(paths) == len(self.names) else ()
            return state, [Install(use.origin.installer, (self.requirement,), provides=paths)]
        if self.copies and not self.private:
            return f"{self.copies[0]} is on no search path", _reach(use, self.copies[0])
        names = [each for each in self.together or self.names if "/" not in each]
        install = _install(use.origin, names, self.neighbours)
        if suite := suite_of(self.names):
            wanted = [each for each in self.names if stem(each) == stem(name)]
            install = _install_suite(use.origin.installer, suite, wanted, self.names)
            if not others:
                return f"no search path has that release of {suite.name}", install
        if self.copies:
            return f"only {self.copies[0].origin} has it, for its own use", install
        if others:
            user, version = remedies.package_name(use), shlex.quote(name_of(others[0]))
            rebuilt = remedies.otherwise(f"use a build of {user} made for {version}")
            return f"only another version is installed: {some(others, 2)}", [*install, rebuilt]
        return "no search path has it", install


class Suite(NamedTuple):
    """A project whose libraries are installed together."""

    package: str
    name: str


def suite_of(names: Iterable[str]) -> Suite | None:
    """The one that has all of these libraries. A name with a hash in it is no suite's."""
    stems = {each.partition(".so")[0] for each in names}
    suites = package_rows("suite")
    return next((Suite(key, row[0]) for key, row in suites if stems.issubset(row[1:])), None)


def diagnose(diagnosis: Diagnosis) -> Iterator[Problem]:
    resolution = diagnosis.resolution
    diagnosis.cases = [_as_gone(resolution, case) for case in diagnosis.cases]
    cases = diagnosis.of(Missing)

    def remedy(case: Case[Missing]) -> Hashable:
        name, requester = name_of(case.failure.name), case.requester
        if found := diagnosis.copies.named(name, requester.elf if requester else None):
            return ("off the path", os.path.dirname(found[0].path))
        return _collected(resolution, case.failure) or unmet_requirement(
            resolution, case.file, name
        )

    families = _families(cases)
    for group in by_cause(cases, remedy):
        yield _problem(diagnosis, group, families.get(family_of(group[0].entry), []))


def by_cause(
    cases: list[Case[Missing]], remedy: Callable[[Case[Missing]], Hashable]
) -> Iterable[list[Case[Missing]]]:
    """Names that one fix brings back, or that matter only together, are one cause.

    `remedy` is equal for the cases that one fix mends, and false where none is known.
    """
    families = _families(cases)

    def cause(name: str, first: Case[Missing]) -> Hashable:
        entry, required = first.entry, first.level is Importance.REQUIRED
        if first.level is Importance.VARIANT:
            return ("spare", entry.package or entry.path)
        if not required and family_of(entry) in families:
            return ("family", family_of(entry))
        if fix := remedy(first):
            return ("remedy", fix, required)
        return name if required else ("optional", entry.feature if entry.back_end else entry.path)

    by_name = grouped(cases, lambda case: name_of(case.failure.name))
    causes = {name: cause(name, group[0]) for name, group in by_name.items()}
    return grouped(cases, lambda case: causes[name_of(case.failure.name)]).values()


def _families(cases: list[Case[Missing]]) -> dict[str, list[str]]:
    """The failing entry points of each family that has several."""
    failing = {case.entry.path: case.entry for case in cases if case.level > Importance.VARIANT}
    families: dict[str, list[str]] = defaultdict(list)
    for path, entry in failing.items():
        families[family_of(entry)].append(path)
    return {family: paths for family, paths in families.items() if len(paths) > 1}


def describe_unused(path: str, failure: Failure) -> Iterator[tuple[str, str]]:
    if isinstance(failure, Missing) and failure.name != path:
        yield failure.name, f"needs {failure.name}, which is not found"


def _as_gone(resolution: Resolution, case: Case[Failure]) -> Case[Failure]:
    """Where the system's copy stands in for a library that is gone, that is the cause."""
    if case.requester and isinstance(case.failure, Undefined | MissingVersion):
        for name, found in case.entry.load.edges.get(case.requester, {}).items():
            missing = Missing(case.requester, name, ())
            if not resolution.owns(found.path) and _recorded_by(resolution, missing):
                return case._replace(failure=missing)
    return case


def _problem(diagnosis: Diagnosis, cases: list[Case[Missing]], variants: list[str]) -> Problem:
    resolution, copies, first = diagnosis.resolution, diagnosis.copies, cases[0]
    failure, elf = first.failure, first.requester.elf if first.requester else None
    names = tuple(dict.fromkeys(case.failure.name for case in cases))
    name = name_of(failure.name)
    use = use_of(resolution, cases)
    off_path = sorted(copies.named(name, elf), key=lambda each: copies.is_private(each, first.file))
    foreign = [each for each in failure.passed_over if resolution.owns(each[0])]
    if foreign and elf and not off_path:
        return ForeignFile(use, (foreign[0][0],), foreign[0][1], str(elf.architecture))
    loaded = (each.name for each in first.entry.load.link_map)
    shipped = (name_of(file.path) for file in resolution.caches.files(resolution.build))
    host = resolution.host
    for_gpu = any(is_back_end(each, host) for each in names)
    for_gpu = for_gpu or (bool(variants) and is_for_gpus(first.entry, host))
    others = copies.other_versions(name, first.entry, first.requester)
    pins = (diagnosis.broken_requirement(first.file, other) for other in others if not off_path)
    framework = None if off_path else _other_release(diagnosis, first, others)
    if framework:
        pins = (diagnosis.broken_requirement(first.file, each) for each in [framework.path])
    if not use.spare:
        diagnosis.reported_missing.update(map(name_of, names))
    return MissingLibrary(
        use._replace(back_end=use.back_end or (for_gpu and not use.spare)),
        names,
        failure.searched,
        tuple(off_path),
        tuple(others),
        failure.passed_over,
        _collected(resolution, failure),
        _recorded_by(resolution, failure),
        unmet_requirement(resolution, first.file, name) or next(filter(None, pins), None),
        cuda_hint(chain(names, loaded, shipped)),
        tuple(variants),
        _lost_link(resolution, copies, failure),
        framework,
        bool(off_path) and copies.is_private(off_path[0], first.file),
        tuple(each.failure.name for each in cases if variants and each.entry is first.entry),
    )


def _other_release(
    diagnosis: Diagnosis, case: Case[Missing], other_versions: Iterable[str]
) -> Library | None:
    """Releases of a framework differ in their libraries, as torch 1 had libtorch_cuda_cu.so, and
    in the versions of those that they bring along, such as libcudart."""
    user = diagnosis.resolution.origin(case.file)
    loaded = {each.name: each.path for each in case.entry.load.link_map}
    superseded = any(name_of(each) in loaded for each in other_versions)
    for framework, core in package_rows("core"):
        flavours = (row[1:] for each, row in package_rows("flavour") if each == framework)
        if user.name and case.failure.name in chain(core, *flavours):
            found = (each for name in core for each in diagnosis.copies.named(name, None))
            return next((each for each in found if each.origin.name not in ("", user.name)), None)
        for path in (loaded[name] for name in core if superseded and name in loaded):
            if diagnosis.broken_requirement(case.file, path):
                return Library(path, diagnosis.resolution.origin(path))
    return None


def _lost_link(resolution: Resolution, copies: Copies, failure: Missing) -> Symlink | None:
    """A copy or an archive often loses the link from libfoo.so.1 to libfoo.so.1.2."""
    for place in failure.searched if not failure.passed_over else ():
        folder = os.path.normpath(place.folder)
        link = f"{folder}/{failure.name}"
        if not resolution.owns(link) or resolution.fs.exists(link) or store_path(link):
            continue
        for path in copies.in_folder(folder, stem(failure.name)):
            elf = resolution.system.open(path)
            if isinstance(elf, ElfFile) and elf.soname == failure.name:
                # A sysroot's path names another file on the machine where the command is pasted.
                broken = resolution.fs.is_link(link) and not resolution.options.sysroot
                return Symlink(link, name_of(path), broken, before="make the link: ")
    return None


def _recorded_by(resolution: Resolution, failure: Missing) -> Origin | None:
    """The package that installed a file of that name, by pip's records or conda's."""
    name = name_of(failure.name)
    if gone := resolution.gone_by_name.get(name):
        return resolution.origin(gone)
    folders = [f"{resolution.build.root}/lib", *(place.folder for place in failure.searched)]
    paths = [failure.name, *(f"{e}/{name}" for e in folders if resolution.origins.conda_prefix(e))]
    origins = ((path, resolution.origins.conda_package(path)) for path in paths)
    return next((o for path, o in origins if o and not resolution.fs.exists(path)), None)


def _collected(resolution: Resolution, failure: Missing) -> tuple[str, ...]:
    folders = [place.folder for place in failure.searched if place.via in (Via.RUNPATH, Via.RPATH)]
    folders += [resolution.fs.real(f"{folder}/{failure.name}") for folder in folders]
    named = [resolution.fs.real(failure.name)] if "/" in failure.name else folders
    stores = filter(None, map(store_path, named))
    here = ((store, resolution.system.locate(store)) for store in dict.fromkeys(stores))
    return tuple(store for store, path in here if path and not resolution.fs.exists(path))


def _account_of_path(use: Use, path: str) -> tuple[str, list[Action]]:
    """For a file that is named by its path."""
    if name_of(os.path.dirname(path)) == "bin":
        fixes = ("install what it pointed to", "create the environment again")
        return "it is a link to nothing", [*map(Manual, fixes)]
    if use.program and name_of(path).startswith("ld"):
        if use.origin.installer is Installer.NIX:
            hook = Manual("add autoPatchelfHook to nativeBuildInputs and rebuild")
            return "that loader is not on this host", [hook]
        words = "point the program at the host's: "
        patch = Patchelf(use.file, ("--set-interpreter", "LOADER"), before=words)
        return "that loader is not on this host", [Manual("install it"), patch]
    unowned = f"restore {path}, or link to the library by its SONAME"
    return "there is no such file", [remedies.reinstall(use.origin, unowned)]


def _install(origin: Origin, names: Sequence[str], neighbours: Sequence[str]) -> list[Action]:
    """One command for all the names, where one installer has them."""
    installer, on_path = origin.installer, "put its folder on LD_LIBRARY_PATH"
    suppliers = {name: each for name in names if (each := supplier_of(name, neighbours))}
    if names[0] not in suppliers:
        first, *others = (each for each in names if each not in suppliers)
        if installer in (Installer.NIX, Installer.CONDA):
            return [SystemPackage(first, tuple(others), installer)]
        return [SystemPackage(first, tuple(others)), *_headless(origin, names), Manual(on_path)]
    nix, conda, pip = (_distinct(suppliers.values(), each) for each in ("nix", "conda", "pip"))
    if installer is Installer.NIX:
        return [Manual(f"add {' and '.join(nix)} to buildInputs and rebuild")]
    if installer is Installer.CONDA:
        return [Install(installer, conda, provides=tuple(suppliers))]
    if installer is Installer.PIP and all(pip):
        then = ", then check again: its folder may need to be on LD_LIBRARY_PATH"
        paths = tuple(path for each in pip for path in paths_in_wheel(each, names))
        return [Install(installer, pip, provides=paths, after=then)]
    return [Manual(f"install the CUDA release that has {names[0]}, and {on_path}")]


def _distinct(suppliers: Iterable[Supplier], field: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(getattr(each, field) for each in suppliers))


def _headless(origin: Origin, names: Sequence[str]) -> Iterator[Action]:
    """A twin of the package that needs no desktop's libraries."""
    for package, (twin, *spared) in package_rows("headless"):
        if package == origin.name and all(each.startswith(tuple(spared)) for each in names):
            pin, before = f"{twin}=={origin.version}", "if it opens no window: "
            yield Install(Installer.PIP, (pin,), replaces=(package,), before=before)


def _install_suite(
    installer: Installer, suite: Suite, choices: list[str], names: Sequence[str]
) -> list[Action]:
    """`choices` are releases of one of its libraries, of which any will do."""
    release = f"in a release that has {' or '.join(map(shlex.quote, choices))}"
    if suite.package == "-" and installer in (Installer.NIX, Installer.CONDA):
        return [SystemPackage(names[0], tuple(names[1:]), installer)]
    if installer is Installer.NIX:
        return [Manual(f"add {suite.package} to buildInputs, {release}, and rebuild")]
    if installer is Installer.CONDA:
        return [Install(installer, (suite.package,), before=f"install {suite.name} {release}: ")]
    shared = f"install {suite.name}'s shared libraries, {release}"
    system = SystemPackage(names[0], tuple(names[1:]), words=shared)
    return [system, Manual("put their folder on LD_LIBRARY_PATH")]


def _reach(use: Use, copy: Library) -> list[Action]:
    """Put a library that exists on the file's search path."""
    folder = os.path.dirname(copy.path)
    if use.origin.installer is Installer.NIX:
        return [
            Manual(f"keep {folder} in its RUNPATH: add that package to buildInputs"),
            Manual("in postFixup run patchelf --add-rpath"),
        ]
    relative = os.path.relpath(folder, os.path.dirname(use.file))
    far = relative.count("../") > 4 or folder.startswith(("/usr/", "/opt/"))
    entry = folder if far else f"$ORIGIN/{relative}".removesuffix("/.")
    return [
        AddRunpath(use.file, entry, before="add its folder to the RUNPATH: "),
        SetEnv("LD_LIBRARY_PATH", folder, before="run with "),
    ]


def _places(searched: tuple[Place, ...]) -> str:
    folders: dict[Via, list[str]] = {}
    for folder, via in searched:
        folders.setdefault(via, []).append(folder)
    short = {Via.CACHE: "ld.so.cache", Via.DEFAULT: "the default folders"}
    steps = (short.get(via) or f"{via} {some(listed, 2)}" for via, listed in folders.items())
    return "; ".join(steps)
