"""`wrong-architecture`: a file is built for another machine."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.loading.cases import Diagnosis, grouped, use_of
from gpuprobe.checks.loading.wording import diagnostic_of, name_of, severity_of
from gpuprobe.fixes.actions import Manual
from gpuprobe.loader.records import Failure, WrongArchitecture
from gpuprobe.model.finding import Rule
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import Use


class ForeignFile(NamedTuple):
    """Files that are built for one other architecture."""

    use: Use
    paths: tuple[str, ...]
    found: str
    wanted: str
    packages: tuple[str, ...] = ()
    """Those that have such files, where several do."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use, path = self.use, self.paths[0]
        state = f"is built for {self.found}, but {self.wanted} is needed here"
        what = some(self.packages) if self.packages else use.origin.name or "it"
        fix = Manual(
            f"install or build {what} for {self.wanted}; to check it "
            "for another machine, give --sysroot or --host"
        )
        return diagnostic_of(
            self,
            Rule.WRONG_ARCHITECTURE,
            severity_of(use, require_gpu),
            self.found,
            f"{name_of(path)} {state}",
            [fix],
            [("file", state)],
            file=path,
            found=self.found,
            wanted=self.wanted,
        )


def diagnose(diagnosis: Diagnosis) -> Iterator[ForeignFile]:
    cases = diagnosis.of(WrongArchitecture)
    for group in grouped(cases, lambda case: (case.failure.found, case.entry.package)).values():
        paths, failure = tuple(dict.fromkeys(case.failure.path for case in group)), group[0].failure
        yield ForeignFile(use_of(diagnosis.resolution, group), paths, failure.found, failure.wanted)


def describe_unused(path: str, failure: Failure) -> Iterator[tuple[str, str]]:
    if isinstance(failure, WrongArchitecture):
        yield failure.found, f"is for {failure.found}"
