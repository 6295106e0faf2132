"""A report's findings as people read them: each cause once, with the hosts that it affects."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from gpuprobe.model.finding import Finding, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.report import Report
from gpuprobe.report.summary import cause_key, counted

_WORDINGS_SHOWN = 10


class FindingGroup(NamedTuple):
    """The findings that one cause gives on several hosts."""

    findings: list[Finding]
    """One for each host. Their words may differ, as each names its own host's driver or CPU."""
    folders: tuple[str, ...]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(each.host for each in self.findings))

    @property
    def title(self) -> str:
        """The file at fault, named from the checked path; else the subject."""
        return self.short(self.first.file) or self.first.subject

    def short(self, file: str) -> str:
        prefix = next((f"{each}/" for each in self.folders if file.startswith(f"{each}/")), "")
        return file.removeprefix(prefix)

    @property
    def unused(self) -> list[str]:
        """For a note on files that nothing loads: those files."""
        return [file for each in self.findings for file, _ in _unused(each)]

    @property
    def commands(self) -> set[str]:
        """Those in the fixes, as their text has them."""
        actions = (action for each in self.findings for action in each.actions)
        return {each["command"] for each in actions if each.get("command")}

    def lines(self, report: Report, whole: bool = False) -> list[tuple[str, str]]:
        """The evidence, the hosts and the fix. A line that holds on some hosts only says so.

        `whole` lists every unused file, and not just the first few.
        """
        everywhere = self.hosts
        evidence = self._every_unused if whole and self.unused else _evidence
        lines = _merged(((each.host, evidence(each)) for each in self.findings), len(everywhere))
        if len(report.paths) > 1 and self.first.path:
            lines.insert(0, ("path", self.first.path))
        if len(report.hosts) > 1:
            whole_fleet = len(everywhere) == len(report.hosts)
            lines.append(("hosts", f"all {len(everywhere)}" if whole_fleet else some(everywhere)))
        fixes = ((each.host, (("fix", each.fix),)) for each in self.findings if each.fix)
        return lines + _merged(fixes, len(everywhere))

    def sentences(self, report: Report) -> list[str]:
        """For formats that show a message by itself: the cause in a sentence, then the lines."""
        lines = [line for line in self.lines(report) if line != ("cause", self.first.message)]
        labelled = (f"{label}: {text}" if label else f"  {text}" for label, text in lines)
        return [self.first.message, *labelled]

    def _every_unused(self, finding: Finding) -> tuple[tuple[str, str], ...]:
        listed = (("", f"{self.short(file)} {problem}") for file, problem in _unused(finding))
        return (_evidence(finding)[0], *listed)


def causes_of(report: Report, notes: bool = True) -> list[FindingGroup]:
    folders = {path.path: path.folders for path in report.paths}
    grouped: dict[tuple[str, ...], list[Finding]] = {}
    for each in report.findings:
        if notes or each.severity is not Severity.NOTE:
            grouped.setdefault(cause_key(each), []).append(each)
    return [FindingGroup(same, folders.get(same[0].path, ())) for same in grouped.values()]


def unused_text(notes: Iterable[FindingGroup]) -> str:
    """All the notes on unused files in one phrase."""
    files = {file: each.short(file) for each in notes for file in each.unused}
    folders = sorted({os.path.dirname(name).partition("/")[0] for name in files.values()})
    where = f" (in {some(folders)})" if all(folders) else ""
    return f"{counted(len(files), 'unused file')} cannot be loaded{where}"


def _unused(finding: Finding) -> list[tuple[str, str]]:
    """Each file and its problem. The details of saved requirements may hold any JSON."""
    listed = finding.details.get("unused") if finding.severity is Severity.NOTE else None
    records = [each for each in listed if isinstance(each, dict)] if type(listed) is list else []
    return [(str(each.get("file")), str(each.get("problem"))) for each in records]


def _evidence(finding: Finding) -> tuple[tuple[str, str], ...]:
    return finding.evidence or (("cause", finding.message),)


def _merged(
    lines_of_hosts: Iterable[tuple[str, tuple[tuple[str, str], ...]]], host_count: int
) -> list[tuple[str, str]]:
    by_label: dict[str, dict[tuple[str, ...], dict[str, None]]] = {}
    for host, lines in lines_of_hosts:
        texts: dict[str, list[str]] = {}
        label = ""
        for own_label, text in lines:
            label = own_label or label  # A line with no label continues the one above.
            texts.setdefault(label, []).append(text)
        for label, wording in texts.items():
            by_label.setdefault(label, {}).setdefault(tuple(wording), {})[host] = None
    merged = []
    for label, wordings in by_label.items():
        for (first, *rest), hosts in list(wordings.items())[:_WORDINGS_SHOWN]:
            where = f"on {some(list(hosts))}: " if len(hosts) < host_count else ""
            merged += [(label, where + first), *(("", text) for text in rest)]
        if len(wordings) > _WORDINGS_SHOWN:
            merged.append(("", f"and {len(wordings) - _WORDINGS_SHOWN} more; see --format json"))
    return merged


def in_workspace(path: str) -> str | None:
    """`path` as CI systems name it: from the working directory. None where it lies outside."""
    try:
        prefix = os.path.join(os.getcwd(), "")
    except FileNotFoundError:
        return None
    return path[len(prefix) :] if path.startswith(prefix) else None
