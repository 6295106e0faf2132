"""`missing-module`: an import surely needs a package that is not installed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.wording import origin_details
from gpuprobe.fixes.actions import Action, Install, Manual, Reinstall
from gpuprobe.model.build import Distribution, Installer, Layout, Origin
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.packages.metadata import normal_name, top_level_sources
from gpuprobe.pyimport.values import Module
from gpuprobe.resolve.resolution import Resolution

_REGISTERS = (b"sys.modules", b"meta_path", b"PyImport_AddModule", b"PyImport_GetModuleDict")


class MissingModule(NamedTuple):
    """A top-level package that nothing on Python's path supplies."""

    name: str
    file: str
    """The source that imports it."""
    place: str
    chain: tuple[str, ...]
    origin: Origin
    requirement: str
    """As the importer's distribution declares it, if it does under that name."""
    recorded_by: Origin | None
    """The distribution that installed it, before it was deleted."""
    doubt: str

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        needs = f"{self.place} imports {self.name}"
        state = f"{self.name} is not installed"
        if self.recorded_by:
            state = f"{self.name}, which {self.recorded_by} installed, is gone"
        state += f", unless {self.doubt} supplies it" if self.doubt else ""
        details = {"files": [self.file], "chain": list(self.chain), "module": self.name}
        return Diagnostic(
            Rule.MISSING_MODULE,
            Severity.WARNING if self.doubt else Severity.ERROR,
            self.file,
            self.name,
            f"{needs}, but {state}",
            [self._fix()],
            details | ({"package": origin_details(self.origin)} if self.origin.name else {}),
            [("needs", needs), ("but", state), ("loaded", " → ".join(self.chain))],
            self,
            Symptoms(skipped=[self.name]),
            undecided=(self.chain[0].removeprefix("import "),) if self.doubt else (),
        )

    def _fix(self) -> Action:
        installer, name = self.origin.installer, self.origin.name
        if installer is Installer.NIX:
            return Manual(f"add the package that has {self.name} to the dependencies of {name}")
        if self.recorded_by:
            return Reinstall(self.recorded_by)
        if self.requirement and installer in (Installer.PIP, Installer.CONDA):
            return Install(installer, (self.requirement,))
        # A module's name is not its project's, and anyone may have registered it.
        return Manual(f"install the distribution that supplies {self.name}")


def judge_absent(
    resolution: Resolution, needed: dict[Module, Module]
) -> Iterator[MissingModule | NotChecked]:
    """`needed` has each module that the import cannot do without, and the one that asks for it."""
    build, python = resolution.build, resolution.build.interpreter
    importers = {name: each for each in reversed(needed) if each.path for name in each.lacks}
    absent = [name for name in reversed(importers) if not _is_standard(resolution, name)]
    whole = build.layout.is_environment or (python and python.stdlib and not python.assumed)
    if absent and (build.layout is Layout.WHEEL or not whole):
        why = "they are not installed here; name an environment that has them with --python"
        yield NotChecked(f"the imports of {some(absent)}", why)
        return
    for name in absent:
        module = importers[name]
        owner = resolution.distribution(module.path)
        declared = resolution.origins.declared(owner) if owner else ()
        wanted = next((each.text for each in declared if each.name == normal_name(name)), "")
        lost = _recorded(resolution, name)
        yield MissingModule(
            name,
            module.path,
            resolution.short(module.path),
            _chain(needed, module),
            resolution.origin(module.path),
            wanted,
            lost and resolution.origin(f"{lost.site}/{name}/__init__.py"),
            _hook(resolution, name) or ("" if wanted else _maker(resolution, name, needed)),
        )


def _chain(needed: dict[Module, Module], module: Module) -> tuple[str, ...]:
    roots = []
    while needed[module] is not module:
        roots.append(f"import {module.root}")
        module = needed[module]
    return tuple(dict.fromkeys(reversed(roots)))


def _is_standard(resolution: Resolution, name: str) -> bool:
    """In the build's Python, which may be of another release than gpuprobe's."""
    python = resolution.build.interpreter
    if not (python and python.stdlib):
        return False
    folders = (python.stdlib, f"{python.stdlib}/lib-dynload")
    return any(n.partition(".")[0] == name for f in folders for n in resolution.fs.names(f))


def _recorded(resolution: Resolution, name: str) -> Distribution | None:
    fs = resolution.fs
    return next((d for d in resolution.distributions if name in top_level_sources(d, fs)), None)


def _hook(resolution: Resolution, name: str) -> str:
    """What may find a module that no folder has."""
    fs = resolution.fs
    for site in resolution.build.sites:
        if fs.is_file(site):
            return f"the archive {site}"
        for file in fs.names(site):
            hook = file.startswith("__editable__") or file.endswith(("_editable.py", "_loader.py"))
            if (hook or file.endswith(".pth")) and name in (fs.read_text(f"{site}/{file}") or ""):
                return f"the import hook {file}"
    return ""


def _maker(resolution: Resolution, name: str, needed: dict[Module, Module]) -> str:
    """Code on the way that may put the name into `sys.modules`, in a way that was not followed."""
    if name.startswith("_"):
        return "the interpreter or an extension module"
    word = re.escape(os.fsencode(name))
    named = re.compile(rb"""[\0"']%b[\0"'.]|\b%b=""" % (word, word))
    for module in dict.fromkeys(each for asker in needed for each in (asker, *asker.imports)):
        text = (resolution.fs.read_bytes(module.path) if module.path else None) or b""
        if any(each in text for each in _REGISTERS) and named.search(text):
            return resolution.short(module.path)
    return ""
