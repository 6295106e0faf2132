"""`gpuprobe check`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gpuprobe.api.commands import with_installers, with_other_builds
from gpuprobe.api.paths import for_user
from gpuprobe.checks.cpu import judge_cpu
from gpuprobe.checks.diagnostic import Diagnostic, outcomes
from gpuprobe.checks.facts import Facts, Gatherer
from gpuprobe.host.select import hosts_for
from gpuprobe.inventory.inputs import is_list
from gpuprobe.inventory.inputs import is_saved as is_saved
from gpuprobe.model.errors import GpuprobeError, InputError, UnsupportedInputError
from gpuprobe.model.finding import Finding, NotChecked, Outcome
from gpuprobe.model.host import Host, has_only_amd_gpus
from gpuprobe.model.options import Options
from gpuprobe.model.report import CheckedPath, Report, in_order
from gpuprobe.policy.apply import Policy
from gpuprobe.resolve.builds import Opened, imported_build, open_build, target_caches
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.cpu import cpu_summary
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.target import Target
from gpuprobe.resolve.validation import validate

if TYPE_CHECKING:
    from gpuprobe.api.lists import ListedBuilds

Path = str | os.PathLike[str]
Progress = Callable[[str], None]


def check(*paths: Path | Iterable[Path], **options: Any) -> Report:
    """Will these builds load and run? The keywords are the fields of `Options`.

    Raises `GpuprobeError` where nothing could be checked. Among several paths, one that cannot
    be has its `error` set in the report, and the others are still checked.
    """
    report = run_check(listed(paths), Options.of(**options))
    if len(report.paths) == 1 and report.paths[0].error:
        raise InputError(report.paths[0].error)
    return report


def listed(paths: Iterable[Path | Iterable[Path]]) -> list[str]:
    groups = ([path] if isinstance(path, str | os.PathLike) else path for path in paths)
    return [os.fspath(each) for group in groups for each in group]


def run_check(paths: Sequence[str], options: Options, progress: Progress | None = None) -> Report:
    if not paths:
        raise InputError("nothing to check: give a path")
    policy = Policy(options)
    run = CheckRun(options, paths, progress)
    run.check_paths()
    return policy.apply(run.report())


def judge(facts: Facts, host: Host, options: Options) -> Iterator[Diagnostic | Outcome]:
    """Runs the rules, for a build and for its saved requirements alike."""
    yield from (problem.diagnostic(options.require_gpu) for problem in facts.problems)
    yield from facts.gaps
    yield from judge_cpu(facts.cpu, host, options)
    if facts.cuda:
        from gpuprobe.checks.gpu import judge_cuda

        yield from judge_cuda(facts.cuda, host, options)


class CheckRun:
    """One check of some paths on some hosts, and its results so far, before any policy."""

    online = False
    """Whether wheels will be fetched to try a fix."""

    def __init__(
        self,
        options: Options,
        paths: Sequence[str],
        progress: Progress | None = None,
        earlier: CheckRun | None = None,
    ) -> None:
        """The hosts and the files that an `earlier` run has read are not read again."""
        self._started = time.perf_counter()
        validate(options, paths)
        self.options, self._given, self.tell = options, paths, progress or (lambda _: None)
        self.hosts: tuple[Host, ...] = earlier.hosts if earlier else hosts_for(options, paths)
        self.caches: Caches = (
            earlier.caches if earlier else target_caches(options, self.hosts[0], progress)
        )
        self.diagnostics: list[Diagnostic] = []
        """The typed form of each finding."""
        self.paths: list[CheckedPath] = []
        self._findings: list[Finding] = []
        self._gaps: dict[NotChecked, set[str]] = {}
        self._alike: dict[Host, list[str]] = {}
        """Equal hosts are judged once."""
        for host in self.hosts:
            self._alike.setdefault(host, []).append(host.name)

    def check_paths(self) -> None:
        for path in dict.fromkeys(self._given):
            try:
                self.tell(f"reading {path}")
                if is_saved(path):
                    self._check_saved(path)
                    continue
                if is_list(path):
                    self._check_list(path)
                    continue
                with self._open(path, self.hosts[0]) as opened:
                    self._check(opened)
            except GpuprobeError as error:
                unsupported = isinstance(error, UnsupportedInputError)
                self.paths.append(CheckedPath(path, error=str(error), unsupported=unsupported))

    def check_modules(self) -> None:
        """What importing `options.imports` loads, with the paths as Python's search path."""
        self._check(Opened(imported_build(self._given, self.options, self.caches), self.caches))

    def view(self, caches: Caches) -> Caches:
        """The files to judge in place of the target's. `fix` overrides this and the next three."""
        return caches

    def target(self, target: Target) -> Target:
        """The host to judge on, in place of the target's."""
        return target

    def resolved(self, resolution: Resolution) -> None:
        """Called for each kind of host."""

    def diagnosed(self, own: Diagnostic, shown: Diagnostic, hosts: Sequence[str]) -> None:
        """Called with each diagnostic, in the target's paths and in the user's."""

    def _open(self, path: str, host: Host) -> AbstractContextManager[Opened]:
        return open_build(path, self.options, self.caches, host, view=self.view, progress=self.tell)

    def _for_user(
        self,
        results: Iterable[Diagnostic | Outcome],
        host: Host,
        target: Target,
        opened: Opened | None = None,
    ) -> Iterator[Diagnostic | Outcome]:
        for own in with_installers(results, target, opened and opened.build):
            shown = own
            if opened and target.image and isinstance(own, Diagnostic):
                from gpuprobe.api.images import in_image_terms

                shown = in_image_terms(own, opened, target)
            shown = for_user(shown, opened) if opened else shown
            if isinstance(own, Diagnostic) and isinstance(shown, Diagnostic):
                self.diagnosed(own, shown, self._alike[host])
            yield shown

    def _check_list(self, path: str) -> None:
        from gpuprobe.api.lists import listed_builds

        with listed_builds(path, self.options, self.view(self.caches), self.tell) as builds:
            self._check(builds.opened(self.hosts[0]), builds)

    def _check(self, opened: Opened, builds: ListedBuilds | None = None) -> None:
        """Of a list of requirements, each kind of host has its own among `builds`."""
        judged, gatherer = [], Gatherer()
        files, summary, runtimes = 0, "", set()
        images = {self.hosts[0].machine: opened}
        for host in self._alike:
            if opened.contents and host.machine not in images:
                with self._open(opened.build.path, host) as images[host.machine]:
                    pass  # An image stays readable.
            opened = builds.opened(host) if builds else images.get(host.machine, opened)
            self.tell(f"checking {opened.build.path} for {host.name}")
            results: list[Diagnostic | Outcome] = []
            count = 0
            for part in opened.parts():
                target = self.target(part.target(host, self.options))
                found, its_files, its_summary = self._judge(part, target, gatherer)
                found = builds.adapted(found, host) if builds else found
                results += self._for_user(found, host, target, part)
                count, summary = count + its_files, summary or its_summary
            if opened.caches.image:
                from gpuprobe.api.images import judge_image, once_each

                target = self.target(opened.target(host, self.options))
                whole = self._for_user(judge_image(opened, target), host, target, opened)
                results = once_each([*results, *whole])
                if container := target.host.container:
                    runtimes.add(container.runtime)
            self.diagnostics += (each for each in results if isinstance(each, Diagnostic))
            judged.append(outcomes(results))
            files = max(files, count)
        started = f"as started by {' and '.join(sorted(runtimes))}" if runtimes else ""
        listed = builds.summary(self.hosts) if builds else ""
        summary = "; ".join(filter(None, (listed, summary, started)))
        self._record(CheckedPath(opened.build.path, opened.folders, files, summary), judged)

    def _judge(
        self, opened: Opened, target: Target, gatherer: Gatherer
    ) -> tuple[Iterable[Diagnostic | Outcome], int, str]:
        """One build's results, the number of its files that were judged, and its summary."""
        host, options = target.host, target.options
        resolution = gatherer.resolve(opened.build, target)
        if opened.background:
            from gpuprobe.api.images import judge_background

            return judge_background(resolution), len(opened.build.files), ""
        self.resolved(resolution)
        facts = gatherer.gather(resolution)
        found: Iterable[Diagnostic | Outcome] = judge(facts, host, options)
        found = with_other_builds(found, resolution, self.hosts, self.online)
        if target.image or options.runtime:
            from gpuprobe.api.runtimes import with_runtimes

            found = with_runtimes(found, resolution, facts, self.hosts)
        if options.platform and not target.image:
            why = f"{opened.build.path} is no image; name the machine with --cpu or --host"
            found = [*found, NotChecked(f"--platform {options.platform}", why)]
        for_gpus = facts.cuda and facts.cuda.needs.summary(has_only_amd_gpus(host))
        parts = for_gpus, cpu_summary(facts.cpu, host, options)
        return found, facts.files, "; ".join(filter(None, parts))

    def _check_saved(self, path: str) -> None:
        from gpuprobe.requirements.matcher import match_saved
        from gpuprobe.requirements.reader import read_requirements

        if self.options.imports:
            raise InputError(f"{path}: --import takes the build; give it to `gpuprobe requires`")
        saved = read_requirements(path)
        options = replace(self.options, require_gpu=self.options.require_gpu or saved.require_gpu)
        judged = []
        for host in self._alike:
            target = self.target(Target(host, options, self.view(self.caches)))
            matches = match_saved(path, saved, target)
            results = [each for pair in matches for each in judge(*pair, options)]
            if options.runtime:
                why = f"{path} holds nothing of a runtime; give the image"
                results.append(NotChecked(f"--runtime {options.runtime}", why))
            judged.append(outcomes(self._for_user(results, host, target)))
        summaries = dict.fromkeys(filter(None, (each.cuda.summary() for each in saved.builds)))
        files = sum(each.files for each in saved.builds)
        self._record(CheckedPath(path, (), files, "; ".join(summaries)), judged)

    def _record(self, checked: CheckedPath, judged: list[list[Outcome]]) -> None:
        """`judged` has the outcomes for each kind of host."""
        findings: dict[str, list[Finding]] = {}
        for names, results in zip(self._alike.values(), judged, strict=True):
            distinct = list(dict.fromkeys(results))
            found = [each for each in distinct if isinstance(each, Finding)]
            findings.update((name, found) for name in names)
            for gap in distinct:
                if isinstance(gap, NotChecked):
                    self._gaps.setdefault(gap, set()).update(names)
        self._findings += [
            replace(finding, host=host.name, path=checked.path)
            for host in self.hosts
            for finding in findings[host.name]
        ]
        self.paths.append(checked)

    def report(self) -> Report:
        names = tuple(host.name for host in self.hosts)
        gaps = (
            gap if len(on) == len(names) else replace(gap, hosts=tuple(n for n in names if n in on))
            for gap, on in self._gaps.items()
        )
        return Report(
            in_order(self._findings),
            tuple(gaps),
            names,
            tuple(self.paths),
            strict=self.options.strict,
            seconds=time.perf_counter() - self._started,
        )
