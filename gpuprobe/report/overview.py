"""The tables of a run over many paths or many hosts."""

from collections.abc import Sequence

from gpuprobe.checks.registry import RULES, Column
from gpuprobe.model.finding import Finding, Rule, Severity, Topic
from gpuprobe.model.phrases import some
from gpuprobe.model.report import Report
from gpuprobe.report import summary
from gpuprobe.report.table import Cell, Table

_COLUMN_OF_RULE = {spec.rule: spec.column for spec in RULES}
_COLUMN_OF_TOPIC = {
    Topic.MUSL: Column.LOADER,
    Topic.CPU: Column.CPU,
    Topic.DRIVER: Column.DRIVER,
    Topic.DRIVER_VERSION: Column.DRIVER,
    Topic.GPUS: Column.GPU,
}


def path_table(report: Report) -> Table:
    grouped = summary.by_path(report)
    rows = []
    for path in report.paths:
        findings = grouped[path.path]
        verdict = summary.path_verdict(report, path, findings)
        rows.append(
            [
                Cell(path.path, is_name=True),
                Cell(verdict.upper(), verdict),
                Cell("-" if path.error else f"{path.files:,}"),
                Cell(summary.tally_text(findings) or "-"),
                Cell(path.error or summary.path_summary(path)),
            ]
        )
    return Table(("path", "verdict", "files", "findings", "build"), rows)


def host_matrix(report: Report) -> Table:
    """Hosts with the same findings share a row, in the order in which they were given."""
    gaps: dict[str, set[Column]] = {}
    for gap in report.not_checked:
        if gap.topic:
            for host in gap.hosts or report.hosts:
                gaps.setdefault(host, set()).add(_COLUMN_OF_TOPIC[gap.topic])
    grouped = summary.by_host(report)
    folded: dict[object, list[str]] = {}
    for host, findings in grouped.items():
        causes = frozenset(map(summary.cause_key, findings))
        folded.setdefault((causes, frozenset(gaps.get(host, ()))), []).append(host)
    rows = []
    for hosts in folded.values():
        findings = grouped[hosts[0]]
        verdict = summary.host_verdict(report, findings)
        cells = [_cell(column, findings, column in gaps.get(hosts[0], ())) for column in Column]
        rows.append([Cell(some(hosts), is_name=True), *cells, Cell(verdict.upper(), verdict)])
    return Table(("host", *Column, "verdict"), rows)


def _cell(column: Column, findings: Sequence[Finding], has_gap: bool) -> Cell:
    own = [each for each in findings if _COLUMN_OF_RULE[each.rule] is column]
    # Of the notes, only an absent driver says anything about the host.
    own = [f for f in own if f.severity is not Severity.NOTE or f.rule is Rule.DRIVER_MISSING]
    if not own:
        return Cell("not checked", "dim") if has_gap else Cell("ok")
    gravest = min((each.severity for each in own), key=lambda severity: severity.rank)
    rule, *others = dict.fromkeys(each.rule for each in own if each.severity is gravest)
    text = f"{rule} +{len(others)}" if others else rule
    return Cell(text if gravest is Severity.ERROR else f"{text} ({gravest})", gravest)
