"""Whether a real import's failure shows the symptoms of a static finding."""

from __future__ import annotations

import os
import re

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.elf.soname import stem
from gpuprobe.import_run.records import Exited, ImportAttempt, Signalled, Uncaught
from gpuprobe.model.finding import Severity

# glibc's words, from elf/dl-load.c, dl-lookup.c and dl-version.c.
_LIBRARY = re.compile(r"([^\s:'\"/]+): cannot open shared object file")
_SYMBOL = re.compile(r"(?:undefined symbol: |: symbol (?=\S+ version ))([\w.$]*\w)")
_VERSION = re.compile(r"version [`']([^']+)' not found")
_NAMED_FILE = re.compile(r"([^\s:'\"/]+\.so[^\s:'\"/]*): ")
_LOADER_STATUS = 127


def loader_text(attempt: ImportAttempt) -> str:
    """Where the loader's message would be: in the exceptions, or printed as it exits."""
    if isinstance(attempt.failure, Uncaught):
        return "\n".join(each.text for each in attempt.failure.chain)
    if attempt.failure == Exited(_LOADER_STATUS):
        return attempt.output.strip().rpartition("\n")[2]
    return ""


def missing_libraries(attempt: ImportAttempt) -> list[str]:
    return _LIBRARY.findall(loader_text(attempt))


def missing_symbols(attempt: ImportAttempt) -> list[str]:
    return _SYMBOL.findall(loader_text(attempt))


def explains(diagnostic: Diagnostic, attempt: ImportAttempt) -> bool:
    symptoms, severity = diagnostic.symptoms, diagnostic.severity
    if isinstance(attempt.failure, Signalled):
        return _explains_signal(symptoms, severity, attempt.failure)
    text = loader_text(attempt)
    named = {*symptoms.undefined} & {*missing_symbols(attempt), *_VERSION.findall(text)}
    named |= {*symptoms.not_found} & {*missing_libraries(attempt)}
    if severity is Severity.NOTE:
        # A note may list many things, so it must have the cause as its subject.
        return diagnostic.subject in named
    refused = {*map(os.path.basename, symptoms.refused)} & {*_NAMED_FILE.findall(text)}
    if named or (refused and symptoms.refusal in text):
        return True
    raised = attempt.failure
    return isinstance(raised, Uncaught) and _explains_exception(symptoms, severity, raised)


def _explains_signal(symptoms: Symptoms, severity: Severity, death: Signalled) -> bool:
    if death.number != symptoms.signal:
        return False
    if death.fault is None or not symptoms.crashes_in:
        return severity is Severity.ERROR
    # libdnnl.so.3 is a link to libdnnl.so.3.13.
    blamed = (stem(path) for path in symptoms.crashes_in if path)
    return severity is not Severity.NOTE and stem(death.fault.library) in blamed


def _explains_exception(symptoms: Symptoms, severity: Severity, raised: Uncaught) -> bool:
    if any(each.module.partition(".")[0] in symptoms.absent for each in raised.chain):
        return True
    skipped = {os.path.basename(file).partition(".")[0] for file in symptoms.skipped}
    errors = (each for each in raised.chain if each.kind in ("ImportError", "ModuleNotFoundError"))
    if any(skipped.intersection(re.findall(r"'(?:\w+\.)*(\w+)'", e.text)[:1]) for e in errors):
        return True
    inits = (file for file in raised.files if file.endswith("/__init__.py"))
    packages = tuple(file.removesuffix("__init__.py") for file in inits)
    return severity is Severity.ERROR and any(f.startswith(packages) for f in symptoms.guarded)
