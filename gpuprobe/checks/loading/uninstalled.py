"""Problems that a wheel's uninstalled requirements may mend: they count as not checked."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property

from gpuprobe.checks.loading.cases import Problem
from gpuprobe.checks.loading.missing_library import MissingLibrary
from gpuprobe.checks.loading.suppliers import supplier_of, unmet_requirement
from gpuprobe.checks.loading.undefined_symbol import SymbolCause, UndefinedSymbols
from gpuprobe.loader.records import Via
from gpuprobe.model.build import Layout
from gpuprobe.model.finding import NotChecked
from gpuprobe.packages.known import package_rows
from gpuprobe.packages.metadata import normal_name
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.tables import table

_ADVICE = "install that, or name an environment that has it with --python"


def suppress_uninstalled(
    resolution: Resolution, problems: list[Problem]
) -> tuple[list[Problem], list[NotChecked]]:
    """The problems that stand, and in place of the others what was not checked."""
    absent = _Uninstalled(resolution)
    kept: list[Problem] = []
    excused: dict[str, dict[str, None]] = {}
    for problem in problems:
        if isinstance(problem, MissingLibrary) and (package := absent.supplier(problem)):
            names = map(os.path.basename, problem.names)
            excused.setdefault(package, {}).update(dict.fromkeys(names))
        elif isinstance(problem, UndefinedSymbols) and (package := absent.definer(problem)):
            name = os.path.basename(problem.use.file)
            excused.setdefault(package, {})[f"symbols of {name}"] = None
        else:
            kept.append(problem)
    gaps = [
        NotChecked(", ".join(names), f"that would come with {package}, not installed; {_ADVICE}")
        for package, names in excused.items()
    ]
    return kept, gaps


class _Uninstalled:
    """The packages that a build requires or imports, and that are not installed."""

    def __init__(self, resolution: Resolution) -> None:
        self._resolution, self._build, self._fs = resolution, resolution.build, resolution.fs
        self._plain = set(table("checks/plain_requirements.toml")["names"])

    def supplier(self, problem: MissingLibrary) -> str | None:
        """The absent package that is named like the library, is searched, or is imported."""
        if not self._is_own(problem.use.file) or not self._packages or problem.recorded_by:
            return None
        if any(self._is_own(each.path) for each in problem.copies):
            return None
        name = os.path.basename(problem.names[0])
        named = normal_name(unmet_requirement(self._resolution, problem.use.file, name) or "")
        if package := next((p for p in self._packages if named.startswith(p)), None):
            return package
        vendors = (p for p in self._packages for _, s in package_rows("vendor") if p.startswith(s))
        if supplier_of(name, ()) and (vendor := next(vendors, None)):
            return vendor
        folders = [folder for folder, via in problem.searched if via in (Via.RPATH, Via.RUNPATH)]
        folders += [os.path.dirname(each) for each in problem.names if "/" in each]
        return self._imported or (self._packages[0] if any(map(self._is_gap, folders)) else None)

    def definer(self, problem: UndefinedSymbols) -> str | None:
        """An import may load a library globally, and so define what nothing else does."""
        unexplained = problem.cause is SymbolCause.UNKNOWN and self._is_own(problem.use.file)
        return self._imported if unexplained and self._packages else None

    def _is_own(self, path: str) -> bool:
        return path.startswith(self._build.inside)

    def _is_gap(self, folder: str) -> bool:
        """Whether it is a place of the environment that another package would fill."""
        site, folder = self._build.sites[0], os.path.normpath(folder)
        if not f"{folder}/".startswith(f"{site}/"):
            return self._is_own(folder)
        top = folder[len(site) + 1 :].partition("/")[0]
        shared = top in dict(package_rows("namespace"))
        regular = self._fs.exists(f"{site}/{top}/__init__.py") and not shared
        return not regular and not top.endswith(".libs") and not self._fs.is_dir(folder)

    @cached_property
    def _packages(self) -> list[str]:
        if self._build.layout is not Layout.WHEEL:
            return sorted(self._failed_imports)
        installed = {each.name for each in self._resolution.distributions}
        wanted = dict.fromkeys(self._required())
        return [each for each in wanted if each not in installed and each not in self._plain]

    def _required(self) -> Iterator[str]:
        resolution, processes = self._resolution, self._resolution.processes
        machine = str(processes.python.search.runtime.architecture)
        for distribution in resolution.distributions:
            if distribution.site == self._build.sites[0]:
                declared = resolution.origins.declared(distribution)
                yield from (r.name for r in declared if r.applies(processes.version, machine))

    @cached_property
    def _failed_imports(self) -> set[str]:
        traces = self._resolution.traces
        return {normal_name(name) for trace in traces for name in trace.absent} - self._plain

    @cached_property
    def _imported(self) -> str | None:
        """An absent package that the build imports, and that so may load libraries first."""
        if found := next((each for each in self._packages if each in self._failed_imports), None):
            return found
        names = {re.sub(r"-(cu\d+|cpu|gpu)$", "", p).replace("-", "_"): p for p in self._packages}
        choices = "|".join(map(re.escape, names))
        pattern = re.compile(rf"(?m)^[ \t]*(?:import|from)[ \t]+({choices})\b")
        for path in self._fs.files_under(self._build.sites[0]):
            if path.endswith(".py") and (match := pattern.search(self._fs.read_text(path) or "")):
                return names[match[1]]
        # A project's name need not be that of its module.
        return self._packages[0] if self._failed_imports else None
