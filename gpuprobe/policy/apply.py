"""Takes out of a report what the user has chosen to accept, and counts it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import Finding
from gpuprobe.model.options import Options
from gpuprobe.model.report import Report


class Policy:
    """`--ignore`, `--strict` and the baseline. Made first, so that a bad one fails early."""

    def __init__(self, options: Options) -> None:
        self._strict, self._ignores, self._baseline = options.strict, None, None
        if options.ignore:
            from gpuprobe.policy.ignore import Ignores

            try:
                self._ignores = Ignores(options.ignore)
            except InputError as error:
                raise InputError(f"--ignore: {error}") from None
        if options.baseline is not None or options.write_baseline is not None:
            from gpuprobe.policy.baseline import Baseline

            self._baseline = Baseline(options)

    def apply(self, report: Report) -> Report:
        ignores, baseline = self._ignores, self._baseline
        kept, ignored = _drop(report, filter(ignores.cover, report.findings) if ignores else ())
        report = replace(report, findings=kept, ignored=report.ignored + ignored)
        waived = ignores.cover_part if ignores else lambda _: False
        kept, baselined = _drop(report, baseline.accept(report, waived) if baseline else ())
        baselined += report.baselined
        return replace(report, findings=kept, baselined=baselined, strict=self._strict)


def _drop(report: Report, findings: Iterable[Finding]) -> tuple[tuple[Finding, ...], int]:
    """The other findings, and how many causes went: one on many hosts counts once."""
    dropped = {id(each): (each.path, each.rule, each.file, each.subject) for each in findings}
    kept = tuple(each for each in report.findings if id(each) not in dropped)
    return kept, len(set(dropped.values()))
