"""The tables of a run over many paths or many hosts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuprobe.model.finding import Finding, Rule, Severity, Topic
from gpuprobe.model.phrases import some
from gpuprobe.model.report import Report
from gpuprobe.report.summary import by_host, by_path, host_verdict, path_verdict, tally_text
from gpuprobe.report.table import Cell, Table

_COLUMNS = ("loader", "CPU", "driver", "GPU")
_COLUMN_OF = {
    Rule.CPU_LEVEL: "CPU",
    Rule.DRIVER_MISSING: "driver",
    Rule.DRIVER_TOO_OLD: "driver",
    Rule.DRIVER_MISMATCH: "driver",
    Rule.DRIVER_UNREACHABLE: "driver",
    Rule.STUB_DRIVER: "driver",
    Rule.GPU_UNSUPPORTED: "GPU",
    Rule.PTX_TOO_NEW: "GPU",
    Rule.SMOKE_FAILED: "GPU",
}
# Where one of these was not checked, a column has nothing to stand on. Lesser gaps are only listed.
_COLUMN_LEFT_OUT: dict[str, str] = {
    Topic.MUSL: "loader",
    Topic.CPU: "CPU",
    Topic.DRIVER: "driver",
    Topic.DRIVER_VERSION: "driver",
    Topic.GPUS: "GPU",
}


def tables_of(report: Report) -> Iterator[Table]:
    """Those that have more than one row to tell of."""
    if len(report.paths) > 1:
        yield path_table(report)
    if len(report.hosts) > 1:
        yield host_matrix(report)


def path_table(report: Report) -> Table:
    shares = by_path(report)
    rows = []
    for path in report.paths:
        findings = shares[path.path]
        verdict = path_verdict(report, path, findings)
        remark = path.error or path.summary or ("" if path.files else "no native code")
        rows.append(
            [
                Cell(path.path, is_name=True),
                Cell(verdict.upper(), verdict),
                Cell("-" if path.error else f"{path.files:,}"),
                Cell(tally_text(findings) or "-"),
                Cell(remark),
            ]
        )
    return Table(("path", "verdict", "files", "findings", "build"), rows)


def host_matrix(report: Report) -> Table:
    """Hosts with the same findings share a row, in the order in which they were given."""
    gaps: dict[str, set[str]] = {host: set() for host in report.hosts}
    for gap in report.not_checked:
        if column := _COLUMN_LEFT_OUT.get(gap.what):
            for host in gap.hosts or report.hosts:
                gaps.setdefault(host, set()).add(column)
    shares = by_host(report)
    folded: dict[object, list[str]] = {}
    for host, findings in shares.items():
        causes = frozenset((f.path, f.rule, f.severity, f.file, f.subject) for f in findings)
        folded.setdefault((causes, frozenset(gaps.get(host, ()))), []).append(host)
    rows = []
    for hosts in folded.values():
        findings = shares[hosts[0]]
        verdict = host_verdict(report, findings)
        cells = [_cell(column, findings, column in gaps.get(hosts[0], ())) for column in _COLUMNS]
        rows.append([Cell(some(hosts), is_name=True), *cells, Cell(verdict.upper(), verdict)])
    return Table(("host", *_COLUMNS, "verdict"), rows)


def _cell(column: str, findings: Sequence[Finding], has_gap: bool) -> Cell:
    own = [each for each in findings if _COLUMN_OF.get(each.rule, "loader") == column]
    # Of the notes, only an absent driver says anything about the host.
    own = [f for f in own if f.severity is not Severity.NOTE or f.rule is Rule.DRIVER_MISSING]
    if not own:
        return Cell("not checked", "dim") if has_gap else Cell("ok")
    gravest = min((each.severity for each in own), key=lambda severity: severity.rank)
    rule, *others = dict.fromkeys(each.rule for each in own if each.severity is gravest)
    text = f"{rule} +{len(others)}" if others else rule
    return Cell(text if gravest is Severity.ERROR else f"{text} ({gravest})", gravest)
