"""`wrong-architecture`: a file is built for another machine."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading import Diagnosis
from gpuprobe.checks.loading.cases import grouped, use_of
from gpuprobe.checks.loading.unused import UnusedFailure
from gpuprobe.checks.loading.wording import load_chain, name_of, severity_of, use_details
from gpuprobe.fixes.actions import Manual
from gpuprobe.loader.records import Failure, WrongArchitecture
from gpuprobe.model.finding import Rule
from gpuprobe.model.problems import Use


class ForeignFile(NamedTuple):
    """Files of one package that are built for one other architecture."""

    use: Use
    paths: tuple[str, ...]
    found: str
    wanted: str

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use, path = self.use, self.paths[0]
        state = f"is built for {self.found}, but {self.wanted} is needed here"
        return Diagnostic(
            Rule.WRONG_ARCHITECTURE,
            severity_of(use, require_gpu),
            path,
            self.found,
            f"{name_of(path)} {state}",
            [
                Manual(
                    f"install or build {use.origin.name or 'it'} for {self.wanted}; to check it "
                    "for another machine, give --sysroot or --host"
                )
            ],
            {**use_details(use), "found": self.found, "wanted": self.wanted},
            (("file", state), *load_chain(use)),
            problem=self,
            symptoms=Symptoms(refused=(path, *use.files)),
        )


def diagnose(diagnosis: Diagnosis) -> Iterator[ForeignFile]:
    cases = diagnosis.of(WrongArchitecture)
    for group in grouped(cases, lambda case: (case.failure.found, case.entry.package)).values():
        paths, failure = tuple(dict.fromkeys(case.failure.path for case in group)), group[0].failure
        yield ForeignFile(use_of(diagnosis.resolution, group), paths, failure.found, failure.wanted)


def describe_unused(path: str, failure: Failure) -> UnusedFailure | None:
    if not isinstance(failure, WrongArchitecture):
        return None
    return UnusedFailure(path, Rule.WRONG_ARCHITECTURE, failure.found, f"is for {failure.found}")
