"""Failures of files that nothing loads: plugins, test programs and strays."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.cases import Case, grouped
from gpuprobe.checks.loading.wording import listing, name_of
from gpuprobe.checks.registry import RULES, Stage
from gpuprobe.fixes.actions import Manual
from gpuprobe.loader.records import Failure
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.resolve.resolution import Resolution


class UnusedFailure(NamedTuple):
    """A rule's one-line account of a file that nothing loads."""

    file: str
    rule: Rule
    subject: str
    problem: str
    """Completes "the file ...": "is for another Python"."""


class UnusedFailures(NamedTuple):
    """Files of one package that nothing loads, and that would not load."""

    package: str
    failures: tuple[UnusedFailure, ...]

    @property
    def of_unused_files(self) -> bool:
        return True

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        path, rule, subject, _ = self.failures[0]
        count = len(self.failures)
        files = f"{count} unused files" if count > 1 else "1 unused file"
        where = f"{self.package}: " if self.package else ""
        summary = f"{where}{files} cannot be loaded"
        lines = [f"{name_of(each.file)} {each.problem}" for each in self.failures]
        return Diagnostic(
            rule,
            Severity.NOTE,
            path,
            subject,
            f"{summary} ({some(lines, 1)})",
            [Manual("none needed; if you do use such a file, run `gpuprobe check FILE`")],
            {
                "files": [each.file for each in self.failures],
                "unused": [{**each._asdict(), "rule": each.rule.value} for each in self.failures],
            },
            (("cause", summary), *listing(lines)),
            problem=self,
            symptoms=Symptoms(not_found=(subject,), undefined=(subject,)),
        )


def unused_failures(resolution: Resolution, cases: list[Case[Failure]]) -> Iterator[UnusedFailures]:
    def package(case: Case[Failure]) -> str:
        top, folder, _ = resolution.short(case.entry.path).partition("/")
        return case.entry.package or (top if folder else "")

    for name, group in grouped(cases, package).items():
        first = {case.entry.path: case.failure for case in reversed(group)}
        yield UnusedFailures(name, tuple(_described(path, first[path]) for path in sorted(first)))
    if oddities := resolution.build.oddities:
        listed = (
            UnusedFailure(path, Rule.BAD_ELF, name_of(path), f"is {what}")
            for path, what, _ in oddities
        )
        yield UnusedFailures("", tuple(listed))


def _described(path: str, failure: Failure) -> UnusedFailure:
    """The rule whose failure it is gives the subject and the words."""
    rules = (spec for spec in RULES if Stage.UNUSED in spec.stages)
    accounts = (
        (s.rule, *each) for s in rules for each in s.module().describe_unused(path, failure)
    )
    return UnusedFailure(path, *next(accounts))
