"""`python-abi`: an extension module is built for another Python."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading import remedies
from gpuprobe.checks.loading.cases import Diagnosis, grouped, use_of
from gpuprobe.checks.loading.wording import diagnostic_of, name_of, severity_of
from gpuprobe.fixes.actions import Action, Manual, Reinstall
from gpuprobe.inventory.interpreter import version_in
from gpuprobe.loader.records import Failure, OtherPython
from gpuprobe.model.build import Installer
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import Use


class ForeignPython(NamedTuple):
    """Modules of one package whose names end in none of the interpreter's `suffixes`."""

    use: Use
    paths: tuple[str, ...]
    suffixes: tuple[str, ...]
    interpreter: str | None
    assumed: bool = False
    """The interpreter is gpuprobe's own, for want of another."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use, name = self.use, name_of(self.paths[0])
        tag = name.split(".")[1]
        built, running = _python_named(tag), _python_named(self.suffixes[0])
        this = "the Python that runs gpuprobe" if self.assumed else "this"
        state = (
            f"is built for {built}, and {this} is {running}"
            if built != running
            else f"has the ABI tag {tag}, which this {running} does not import"
        )
        files = (self.paths[0], *use.files)
        return diagnostic_of(
            self,
            Rule.PYTHON_ABI,
            severity_of(use),
            tag,
            f"{name} {state}",
            [self._fix(built, running)],
            [("file", state), ("python", f"imports only {some(self.suffixes)}")],
            Symptoms(refused=files, skipped=files),
            file=files[0],
            tag=tag,
            suffixes=list(self.suffixes),
            interpreter=self.interpreter,
        )

    def _fix(self, built: str, running: str) -> Action:
        origin, rebuild = self.use.origin, f"rebuild it for {running}"
        if self.assumed:
            return Manual(f"name the {built} that it is meant for with --python; or {rebuild}")
        if origin.installer is Installer.PIP:
            return Reinstall(origin, before="install it with this interpreter: ")
        if origin.installer is Installer.CONDA:
            return remedies.reinstall(origin, rebuild)
        if origin.installer is Installer.NIX:
            return Manual("take the package and the interpreter from the same python3Packages set")
        return Manual(f"{rebuild}; or, if it is meant for {built}, name that with --python")


class StrandedVenv(NamedTuple):
    """A venv whose link now leads to another version of Python, which sees none of its packages."""

    python: str
    real: str
    site: str
    made_for: str
    running: str

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        made_for, running = f"Python {self.made_for}", f"Python {self.running}"
        return Diagnostic(
            Rule.PYTHON_ABI,
            Severity.ERROR,
            self.python,
            f"python{self.made_for}",
            f"the venv's packages are installed for {made_for}, but it runs {running} "
            f"({self.real}), which sees none of them",
            [Manual(f"make the venv again with {running}, or run it where that is {made_for}")],
            {"interpreter": self.real, "site": self.site},
            problem=self,
        )


def judge_environment(diagnosis: Diagnosis) -> Iterator[StrandedVenv]:
    build, fs = diagnosis.resolution.build, diagnosis.resolution.fs
    if python := build.other_python:
        (site,) = build.main_sites
        versions = (".".join(map(str, each or ())) for each in (version_in(site), python.version))
        yield StrandedVenv(python.path, fs.real(python.path), site, *versions)


def diagnose(diagnosis: Diagnosis) -> Iterator[ForeignPython]:
    build = diagnosis.resolution.build
    python = build.interpreter
    # In a venv, an assumed one is each host's own.
    assumed = bool(python and python.assumed and not build.layout.is_environment)
    for group in grouped(diagnosis.of(OtherPython), lambda case: case.entry.package).values():
        use = use_of(diagnosis.resolution, group)
        paths = tuple(dict.fromkeys(case.failure.path for case in group))
        suffixes = group[0].failure.suffixes
        yield ForeignPython(use, paths, suffixes, python.path if python else None, assumed)


def describe_unused(path: str, failure: Failure) -> Iterator[tuple[str, str]]:
    if isinstance(failure, OtherPython):
        yield name_of(path), "is for another Python"


def _python_named(tag: str) -> str:
    if found := re.search(r"cpython-(\d)(\d+)(t?)", tag):
        return f"{'free-threaded ' * len(found[3])}Python {found[1]}.{found[2]}"
    return tag.strip(".")
