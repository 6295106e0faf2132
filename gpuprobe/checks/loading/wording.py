"""Phrases and details that the loading rules share."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.cases import Library
from gpuprobe.checks.loading.doubt import with_doubts
from gpuprobe.fixes.actions import Action, Manual, Patchelf, RunCommand
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import Use

Evidence = list[tuple[str, str]]
_SHOWN = 3


def name_of(path: str) -> str:
    return os.path.basename(path)


def listing(lines: list[str], start: int = 0) -> Evidence:
    """The first few, without labels, and how many more there are."""
    more = [f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
    return [("", line) for line in (*lines[start:_SHOWN], *more)]


def severity_of(use: Use, require_gpu: bool = False) -> Severity:
    """For a file that cannot be had: it matters as much as what loads it."""
    if use.required or (use.back_end and require_gpu):
        return Severity.ERROR
    return Severity.NOTE if use.spare else Severity.WARNING


def load_chain(use: Use, how: str = "") -> Evidence:
    """The chain that loads the file, and who else is affected."""
    chain = " → ".join(use.chain) + how
    if use.feature:
        chain += f"; opened by name, for {use.feature}"
    elif use.after:
        chain += f"; it works after import {use.after}"
    elif not (use.required or use.undecided):
        chain += "; another variant loads" if use.spare else "; optional"
    others = [name_of(path) for path in use.files if name_of(path) not in map(name_of, use.chain)]
    return [("loaded", chain), *([("also", some(others))] if others else [])]


def diagnostic_of(
    problem: Any,
    rule: Rule,
    severity: Severity,
    subject: str,
    message: str,
    fixes: Sequence[Action],
    evidence: Evidence,
    symptoms: Symptoms | None = None,
    *,
    file: str = "",
    loaded: Evidence | None = None,
    **details: object,
) -> Diagnostic:
    """For a problem with a `use`, which gives the file and the last of the evidence unless `file`
    and `loaded` do. Without `symptoms`, the loader refuses the file by name."""
    use: Use = problem.use
    shared = {"files": list(use.files), "chain": list(use.chain), "required": use.required}
    shared |= {"package": origin_details(use.origin)} if use.origin.name else {}
    shared |= {"feature": use.feature} if use.feature else {}
    file, lines = file or use.file, (*evidence, *(loaded or load_chain(use)))
    symptoms = symptoms or Symptoms(refused=(file, *use.files))
    details = shared | details
    if use.origin.installer is Installer.NIX:
        fixes = [_in_derivation(each) if isinstance(each, Patchelf) else each for each in fixes]
    if use.after:
        severity = max(severity, Severity.WARNING, key=lambda each: each.rank)
        message += f"; it works after import {use.after}"
        fixes = [Manual(f"import {use.after} first, which comes from the same package")]
        details["after"] = use.after
    found = Diagnostic(
        rule, severity, file, subject, message, fixes, details, lines, problem, symptoms
    )
    return with_doubts(found, use.undecided) if use.undecided else found


def _in_derivation(patch: Patchelf) -> Action:
    """To patch a file where it lies would corrupt the store."""
    command = patch.arguments()[:-1]
    return RunCommand(command, before="in its postFixup, run ", after=f" on it{patch.after}")


def origin_details(origin: Origin) -> dict[str, str]:
    return {"name": origin.name, "version": origin.version, "installer": origin.installer.value}


def library_details(library: Library | None) -> dict[str, Any] | None:
    if library is None:
        return None
    package = origin_details(library.origin) if library.origin.name else None
    return {"path": library.path, "via": library.how_found() or None, "package": package}
