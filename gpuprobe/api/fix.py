"""`gpuprobe fix`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gpuprobe.api.check import CheckRun, Path, Progress, listed
from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes import effects
from gpuprobe.fixes.actions import Action, Install, Patch
from gpuprobe.fixes.dockerfile import DockerfileLine, is_outside, with_lines
from gpuprobe.fixes.effects import Effect, Fetched
from gpuprobe.fixes.plan import Plan
from gpuprobe.fixes.planner import Fault, Planner, Repair, Trial
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.layers import LayerFS
from gpuprobe.fs.local import LOCAL
from gpuprobe.fs.zip import ZipFS
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import Finding
from gpuprobe.model.importance import Importance
from gpuprobe.model.options import Options
from gpuprobe.model.report import Report
from gpuprobe.policy.apply import Policy
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.target import Target

if TYPE_CHECKING:
    from gpuprobe.api.online import Online


def fix(path: Path, *, online: bool = False, **options: Any) -> Plan:
    """The shortest plan that mends a build's errors. It changes nothing itself.

    With `online`, wheels are fetched to verify the installs. The other keywords are the fields of
    `Options`. Raises `GpuprobeError` where it cannot be checked.
    """
    return run_fix(listed([path])[0], Options.of(**options), online=online)


def run_fix(
    path: str, options: Options, progress: Progress | None = None, online: bool = False
) -> Plan:
    if options.write_baseline is not None:
        raise InputError("--write-baseline: `fix` changes nothing; give it to `gpuprobe check`")
    policy, first = Policy(options), _Attempt(path, options, progress)
    first.online = online

    def check(applied: tuple[Effect, ...]) -> Trial:
        if not applied:
            return first.trial(report)
        attempt = _Attempt(path, options, progress, first, applied)
        return attempt.trial(attempt.run(policy))

    with ExitStack() as archives:
        if online:
            from gpuprobe.api.online import Online

            first.index = Online(archives, first.tell)
        report = first.run(policy)

        def files_of(install: Install) -> Iterator[Fetched]:
            if not install.source:
                yield from first.index.fetch(install) if first.index else ()
            elif (wheel := install.source[-1]).endswith(".whl") and first.caches.fs.is_file(wheel):
                archive = archives.enter_context(closing(ZipFS(first.caches.fs.open(wheel), wheel)))
                yield Fetched(install, (archive,))

        steps, remaining = Planner(check, files_of).plan()
    if target := first.in_image:
        steps = list(with_lines(steps, target.host.environment, target.caches.mounts))
    mendable = {(f.file, f.subject) for f in report.warnings if any(a["shell"] for a in f.actions)}
    left = 0 if options.strict else len(mendable)
    gaps = (*report.not_checked, *(first.index.not_checked if first.index else ()))
    return Plan(tuple(steps), tuple(remaining), gaps, report.hosts, left)


class _Attempt(CheckRun):
    """A check of the build as some steps would leave it."""

    def __init__(
        self,
        path: str,
        options: Options,
        progress: Progress | None,
        first: _Attempt | None = None,
        applied: Sequence[Effect] = (),
    ) -> None:
        self._applied = applied
        super().__init__(options, [path], progress, first)
        self._promised: set[str] = set()
        self.in_image: Target | None = None
        """Set where the steps are lines of a Dockerfile."""
        self.online = bool(first and first.online)
        self.index: Online | None = None
        """Where the files of an install come from. Only the first attempt has one."""
        self._repairs: dict[tuple[str, ...], tuple[Repair, ...]] = {}
        self._moot: set[tuple[str, ...]] = set()
        """The findings about stand-ins."""
        self._loads: dict[bool, set[tuple[str, str]]] = {True: set(), False: set()}
        self._unused: set[tuple[str, str]] = set()

    def run(self, policy: Policy) -> Report:
        self.check_paths()
        if error := self.paths[0].error:
            raise InputError(error)
        return policy.apply(self.report())

    def trial(self, report: Report) -> Trial:
        failing = (*report.errors, *(report.warnings if report.strict else ()))
        faults = (
            Fault(f, self._repairs.get(_key(f), ())) for f in failing if _key(f) not in self._moot
        )
        loading, refused = frozenset(self._loads[True]), frozenset(self._loads[False])
        return Trial(tuple(faults), loading, refused, frozenset(self._unused), report.hosts)

    def view(self, caches: Caches) -> Caches:
        if not self._applied:
            return caches
        fs = effects.with_files(caches.fs, self._applied, self.hosts[0])
        changed = caches.over(fs)
        effects.patch_headers(changed.store, self._applied)
        return changed

    def target(self, target: Target) -> Target:
        self.in_image = target if isinstance(target.caches.root, LayerFS) else None
        if self._applied:
            target = target.with_host(effects.changed_host(target.host, self._applied, target.fs))
            self._promised |= target.host.promised
        return target

    def resolved(self, resolution: Resolution) -> None:
        if self.index:
            self.index.note(resolution)
        for entry in resolution.entries:
            self._loads[not entry.load.failures].add((resolution.host.name, entry.path))
            if entry.load.failures and entry.answer and entry.answer.level is Importance.UNUSED:
                self._unused.add((resolution.host.name, entry.path))

    def diagnosed(self, own: Diagnostic, shown: Diagnostic, hosts: Sequence[str]) -> None:
        pairs = zip(own.fixes, shown.fixes, strict=True)
        repairs = tuple(filter(None, (_repair(a, b, self.in_image) for a, b in pairs)))
        keys = [_key(replace(shown.finding(), host=name)) for name in hosts]
        self._repairs |= dict.fromkeys(keys, repairs)
        self._moot.update(keys if own.file in self._promised else ())


def _repair(own: Action, shown: Action, image: Target | None) -> Repair | None:
    if not _is_pastable(shown.shell()):
        return None
    if image and isinstance(shown, DockerfileLine):
        return Repair(own, shown.action, _is_at_hand(own, image.fs, image.host.environment))
    if image and not is_outside(own, image.caches.mounts):
        return None  # As a command it would change this machine's file of that name.
    return Repair(own, shown, _is_at_hand(own, LOCAL, os.environ))


def _is_pastable(line: str) -> bool:
    """What a terminal or a CI log would act on has to be spelled out, and then names no file."""
    return bool(line) and line.isprintable() and not re.search(r"##\w*\[", line)


def _is_at_hand(action: Action, fs: FileSystem, variables: Mapping[str, str]) -> bool:
    """Distributions still ship a patchelf that lacks some options."""
    if not isinstance(action, Patch):
        return True
    folders = (each for each in variables.get("PATH", "").split(":") if each.startswith("/"))
    program = next(filter(None, (fs.read_bytes(f"{each}/patchelf") for each in folders)), b"")
    return all(o.encode() in program for o in action.patchelf_options() if o.startswith("--"))


def _key(finding: Finding) -> tuple[str, ...]:
    return finding.host, finding.rule, finding.file, finding.subject, finding.fix
