"""The result of a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from gpuprobe.model.finding import Finding, NotChecked, Severity


class Verdict(StrEnum):
    """The result of a run, a path or a host in one word."""

    PASS = "pass"
    FAIL = "fail"
    UNCHECKED = "unchecked"

    @property
    def exit_code(self) -> int:
        return ("pass", "fail", "unchecked").index(self)


@dataclass(frozen=True)
class CheckedPath:
    """One of the paths of a run."""

    path: str
    """As the user gave it."""
    folders: tuple[str, ...] = ()
    """Absolute folders that its files are named from, most specific first."""
    files: int = 0
    """How many native files were judged."""
    summary: str = ""
    """What the build is, in a line: "CUDA 13.0, sm_75 sm_80, driver 580 or newer"."""
    error: str | None = None
    """Why it could not be checked."""
    unsupported: bool = False
    """The error is that gpuprobe does not check inputs of its kind."""


@dataclass(frozen=True)
class ModuleImport:
    """One real import by `gpuprobe imports`."""

    module: str
    verdict: Verdict
    seconds: float | None = None
    peak_memory: int | None = None
    """Of the importing process and its children, in bytes."""


@dataclass(frozen=True)
class Report:
    """The result of a run, over all its paths and hosts."""

    findings: tuple[Finding, ...] = ()
    """Errors first, in a stable order. A cause appears once for each host that it affects."""
    not_checked: tuple[NotChecked, ...] = ()
    hosts: tuple[str, ...] = ("local",)
    paths: tuple[CheckedPath, ...] = ()
    imports: tuple[ModuleImport, ...] = ()
    passed: tuple[str, ...] = ()
    """What was really run, and worked: the smoke kernel on each GPU."""
    strict: bool = False
    ignored: int = 0
    """Findings dropped by `--ignore`."""
    baselined: int = 0
    """Findings accepted by a baseline."""
    seconds: float = 0.0

    @property
    def verdict(self) -> Verdict:
        if any(path.error for path in self.paths):
            return Verdict.UNCHECKED
        return self.verdict_of(self.findings)

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(each for each in self.findings if each.severity is Severity.ERROR)

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return tuple(each for each in self.findings if each.severity is Severity.WARNING)

    def verdict_of(self, findings: Iterable[Finding]) -> Verdict:
        """The verdict on a share of the findings, such as one host's."""
        failing = (Severity.ERROR, Severity.WARNING) if self.strict else (Severity.ERROR,)
        return Verdict.FAIL if any(each.severity in failing for each in findings) else Verdict.PASS


def in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Errors first. Equal causes keep the order of their hosts."""
    return tuple(sorted(findings, key=lambda f: (f.severity.rank, f.rule, f.file, f.subject)))
