"""Takes out of a report what the user has chosen to accept, and counts it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace

from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import Finding, Severity
from gpuprobe.model.options import Options
from gpuprobe.model.report import Report


def validate(options: Options) -> None:
    """Raises InputError for a bad `--ignore` or baseline, before any work is done."""
    try:
        _ignored((), options)
    except InputError as error:
        raise InputError(f"--ignore: {error}") from None
    if options.baseline is None and options.write_baseline is None:
        return
    from gpuprobe.policy.baseline import read_baseline
    from gpuprobe.policy.files import ensure_writable

    target = options.write_baseline
    if target is None:
        read_baseline(options.baseline or "")
        return
    ensure_writable(target)
    if os.path.isfile(target) and os.path.getsize(target):
        try:
            read_baseline(target)
        except InputError as error:
            raise InputError(f"--write-baseline will not replace {error}") from None


def apply_policy(report: Report, options: Options) -> Report:
    kept, ignored = _drop(report, _ignored(report.findings, options))
    report = replace(report, findings=kept, ignored=report.ignored + ignored, strict=options.strict)
    if options.baseline is None and options.write_baseline is None:
        return report
    kept, baselined = _drop(report, _accepted(report, options))
    return replace(report, findings=kept, baselined=report.baselined + baselined)


def _ignored(findings: Iterable[Finding], options: Options) -> list[Finding]:
    if not options.ignore:
        return []
    from gpuprobe.policy.ignore import is_ignored, parse_ignores

    ignores = parse_ignores(options.ignore)
    return [each for each in findings if is_ignored(each, ignores)]


def _accepted(report: Report, options: Options) -> list[Finding]:
    from gpuprobe.policy.baseline import portable, read_baseline, write_baseline

    folders = {path.path: path.folders for path in report.paths}
    # Notes fail nothing, so a baseline has no need to hide them.
    candidates = [
        (finding, portable(finding, folders.get(finding.path, ())))
        for finding in report.findings
        if finding.severity is not Severity.NOTE
    ]
    if options.write_baseline is None:
        baseline = read_baseline(options.baseline or "")
        return [finding for finding, key in candidates if any(old.covers(key) for old in baseline)]
    if any(path.error for path in report.paths):
        return []  # What was accepted for the path that could not be checked would be lost.
    write_baseline(options.write_baseline, (key for _, key in candidates))
    return [finding for finding, _ in candidates]


def _drop(report: Report, findings: Iterable[Finding]) -> tuple[tuple[Finding, ...], int]:
    """The other findings, and how many causes went: one on many hosts counts once."""
    dropped = {id(each): (each.path, each.rule, each.file, each.subject) for each in findings}
    kept = tuple(each for each in report.findings if id(each) not in dropped)
    return kept, len(set(dropped.values()))
