"""Whether a static finding is the cause of a real import's failure."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterator, Mapping

from gpuprobe.import_run.records import Attempt, Exited, Raised, Signalled
from gpuprobe.model.finding import Finding, Rule, Severity

# glibc's words, from elf/dl-load.c, dl-lookup.c and dl-version.c.
_LIBRARY = re.compile(r"([^\s:'\"/]+): cannot open shared object file")
_SYMBOL = re.compile(r"(?:undefined symbol: |: symbol (?=\S+ version ))([\w.$]*\w)")
_VERSION = re.compile(r"version [`']([^']+)' not found")
_NAMED_FILE = re.compile(r"([^\s:'\"/]+\.so[^\s:'\"/]*): ")

_OF_ABSENT_LIBRARIES = frozenset(
    (
        Rule.MISSING_LIBRARY,
        Rule.FLAVOUR_MISMATCH,
        Rule.FILE_CONFLICT,
        Rule.LOAD_ORDER,
        Rule.PYTHON_ABI,
        Rule.WRONG_ARCHITECTURE,
        Rule.DRIVER_MISSING,
        Rule.DRIVER_UNREACHABLE,
    )
)
_OF_REFUSED_FILES = frozenset(
    (Rule.BAD_ELF, Rule.WRONG_ARCHITECTURE, Rule.EXEC_STACK, Rule.STATIC_TLS, Rule.PYTHON_ABI)
)
# The package swallows the loader's error, or compares versions itself, and raises its own.
_OF_WHOLE_PACKAGES = frozenset((Rule.FLAVOUR_MISMATCH, Rule.FILE_CONFLICT))
_LOADER_STATUS = 127


def loader_text(attempt: Attempt) -> str:
    """Where the loader's message would be: in the exceptions, or printed as it exits."""
    if isinstance(attempt.failure, Raised):
        return "\n".join(each.text for each in attempt.failure.chain)
    if attempt.failure == Exited(_LOADER_STATUS):
        return attempt.output.strip().rpartition("\n")[2]
    return ""


def missing_libraries(attempt: Attempt) -> list[str]:
    return _LIBRARY.findall(loader_text(attempt))


def missing_symbols(attempt: Attempt) -> list[str]:
    return _SYMBOL.findall(loader_text(attempt))


def explains(finding: Finding, attempt: Attempt) -> bool:
    """A note may list many things, so it must have the cause as its subject."""
    if isinstance(attempt.failure, Signalled):
        return _explains_signal(finding, attempt.failure)
    text = loader_text(attempt)
    named = {finding.subject}
    if finding.severity is not Severity.NOTE:
        named.update(_strings(finding.details))
    if named.intersection((*missing_symbols(attempt), *_VERSION.findall(text))):
        return True
    if finding.rule in _OF_ABSENT_LIBRARIES and named.intersection(missing_libraries(attempt)):
        return True
    if finding.severity is Severity.NOTE:
        return False
    if finding.rule is Rule.CPU_LEVEL:
        return "CPU ISA level is lower" in text and _names_file(finding, text)
    if finding.rule in _OF_REFUSED_FILES and _names_file(finding, text):
        return True
    return isinstance(attempt.failure, Raised) and _explains_exception(finding, attempt.failure)


def _explains_signal(finding: Finding, death: Signalled) -> bool:
    if death.number == signal.SIGILL and finding.rule is Rule.CPU_LEVEL:
        if death.fault is None:
            return finding.severity is Severity.ERROR
        blamed = map(_own_name, filter(None, _files(finding)))
        return finding.severity is not Severity.NOTE and _own_name(death.fault.library) in blamed
    # The loader touches the pages that a truncated file lacks.
    truncated = finding.rule is Rule.BAD_ELF and "truncated" in finding.message
    return truncated and death.number == signal.SIGBUS and finding.severity is Severity.ERROR


def _explains_exception(finding: Finding, raised: Raised) -> bool:
    if finding.rule is Rule.PYTHON_ABI:
        # Python passes over a file with another version's suffix, so the module is not found.
        stems = {os.path.basename(file).partition(".")[0] for file in _files(finding)}
        return any(
            each.kind in ("ImportError", "ModuleNotFoundError")
            and stems.intersection(re.findall(r"'(?:\w+\.)*(\w+)'", each.text)[:1])
            for each in raised.chain
        )
    if finding.rule in _OF_WHOLE_PACKAGES and finding.severity is Severity.ERROR:
        packages = {os.path.dirname(f) for f in raised.files if f.endswith("/__init__.py")}
        return any(file.startswith(f"{each}/") for each in packages for file in _files(finding))
    return False


def _names_file(finding: Finding, text: str) -> bool:
    names = {finding.subject, *map(os.path.basename, _files(finding))}
    return not names.isdisjoint(_NAMED_FILE.findall(text))


def _files(finding: Finding) -> list[str]:
    return [finding.file, *finding.details.get("files", ())]


def _own_name(path: str) -> str:
    """What libdnnl.so.3 and libdnnl.so.3.13, the file that it links to, have in common."""
    return os.path.basename(path).partition(".so")[0]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(each)
