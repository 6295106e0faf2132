"""Annotations for GitHub Actions, as workflow commands."""

from gpuprobe.model.finding import Severity
from gpuprobe.model.report import Report
from gpuprobe.report.causes import FindingGroup, causes_of, in_workspace
from gpuprobe.report.escape import plain
from gpuprobe.report.style import PLAIN, Style
from gpuprobe.report.text import closing_text

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


def render(report: Report, style: Style = PLAIN) -> str:
    lines = [_annotation(cause, report) for cause in causes_of(report, notes=not style.quiet)]
    lines += [
        f"::error title=gpuprobe could not check::{_data(path.error)}"
        for path in report.paths
        if path.error
    ]
    return "\n".join([*lines, closing_text(report, style)]) + "\n"


def _annotation(cause: FindingGroup, report: Report) -> str:
    finding = cause.first
    properties = f"title={_property(f'{finding.rule}: {cause.title}')}"
    if file := in_workspace(finding.file):
        properties = f"file={_property(file)},{properties}"
    return f"::{_LEVELS[finding.severity]} {properties}::" + "%0A".join(
        map(_data, cause.sentences(report))
    )


def _data(text: str) -> str:
    return plain(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
