"""`wheel-tag`: a wheel's tags do not fit the target, or promise more than its files keep."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.tags import Tag

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.cases import Case, Diagnosis, grouped, use_of
from gpuprobe.checks.loading.wording import name_of, severity_of
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.fixes.actions import Action, Manual, Reinstall, RunCommand
from gpuprobe.loader.records import MissingVersion, OtherPython, WrongArchitecture
from gpuprobe.model.build import Distribution, Interpreter, Layout
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import Libc
from gpuprobe.model.importance import Importance
from gpuprobe.model.version import Version, split_node
from gpuprobe.packages.tags import fits_host, fits_python, linux_tag, tags_of
from gpuprobe.resolve.entry import EntryKind
from gpuprobe.resolve.resolution import Resolution


class UnfitTag(NamedTuple):
    """One tag, and what contradicts it."""

    severity: Severity
    file: str
    tag: str
    message: str
    fix: Action
    symptoms: Symptoms = Symptoms()
    of_host: bool = False
    """Another host may take the wheel."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        found = Diagnostic(Rule.WHEEL_TAG, *self[:4], [self.fix], {"tag": self.tag})
        return found._replace(problem=self, symptoms=self.symptoms)


def judge_tags(diagnosis: Diagnosis) -> Iterator[UnfitTag]:
    resolution = diagnosis.resolution
    if resolution.build.layout is not Layout.WHEEL:
        yield from _installed_without_gil(resolution)
        return
    name = os.path.basename(resolution.build.path)
    if not (tags := tags_of(name)):
        message = f"{name} is not named as a wheel must be: it has no tags, and pip refuses it"
        fix = Manual("rename it to NAME-VERSION-PYTHON-ABI-PLATFORM.whl")
        yield UnfitTag(Severity.NOTE, resolution.build.root, "", message, fix)
        return
    # Where the loader refuses the wheel's files for the same cause, that is the finding.
    fatal = [case.failure for case in diagnosis.cases if case.level is Importance.REQUIRED]
    root = resolution.build.root
    if not any(isinstance(each, OtherPython) for each in fatal):
        yield from refused_by_python(root, tags, resolution.build.interpreter)
    if not any(isinstance(each, WrongArchitecture) or _lacks_glibc(each) for each in fatal):
        yield from refused_by_host(root, tags, *_platform(resolution))
    yield from _against_contents(resolution, tags)


def _lacks_glibc(failure: object) -> bool:
    return isinstance(failure, MissingVersion) and any(
        n.startswith("GLIBC_") for n in failure.nodes
    )


def _platform(resolution: Resolution) -> tuple[str | None, Libc | None]:
    machine, libc = resolution.host.machine, resolution.host.libc
    if not resolution.system.described and resolution.processes.interpreter:
        # pip asks the interpreter, whose C library need not be the system's.
        linker = resolution.processes.python.search.runtime
        machine = machine or str(linker.architecture)
        libc = Libc("musl") if linker.musl else Libc("glibc", linker.glibc)
    return machine, libc


def refused_by_python(
    file: str, tags: Sequence[Tag], python: Interpreter | None
) -> Iterator[UnfitTag]:
    if not (python and python.version):
        return
    major, minor = python.version
    own = re.match(r"\.cpython-([0-9]+[a-z]*)", python.suffixes[0] if python.suffixes else "")
    abi = f"cp{own[1]}" if own else f"cp{major}{minor}"
    if not fits_python(tags, python.version, abi):
        tag = f"{tags[0].interpreter}-{tags[0].abi}"
        running = f"{'free-threaded ' * abi.endswith('t')}Python {major}.{minor}"
        fix = f"use a wheel for {running}; or, if it is meant for another, name that with --python"
        yield _refused(file, tag, f"this is {running}", fix)


def refused_by_host(
    file: str, tags: Sequence[Tag], machine: str | None, libc: Libc | None
) -> Iterator[UnfitTag]:
    platforms = sorted({each.platform for each in tags})
    if not any(fits_host(each, machine, libc) for each in platforms):
        library = f"{libc.name} {libc.version or ''}".strip() if libc else ""
        host = " with ".join(filter(None, (f"{machine or ''} Linux".strip(), library)))
        fix = f"use a wheel for {host}, or build the package from source there"
        refusal = _refused(file, ".".join(platforms), f"the host is {host}", fix)
        yield refusal._replace(of_host=True)


def _refused(file: str, tag: str, but: str, fix: str) -> UnfitTag:
    message = f"pip refuses the wheel: it is tagged {tag}, and {but}"
    return UnfitTag(Severity.ERROR, file, tag, message, Manual(fix))


def _against_contents(resolution: Resolution, tags: Sequence[Tag]) -> Iterator[UnfitTag]:
    promises = [
        (tag.libc.version, each.platform)
        for each in tags
        if (tag := linux_tag(each.platform)) and tag.libc and tag.libc.name == "glibc"
        if tag.libc.version
    ]
    newest = max(_glibc_needs(resolution), default=None) if promises else None
    if newest and newest[0] > min(promises)[0]:
        (needed, file), (promised, platform) = newest, min(promises)
        message = (
            f"the wheel is tagged {platform}, but {name_of(file)} needs glibc {needed}: "
            f"pip installs it from glibc {promised} on, and the file does not load before {needed}"
        )
        fix = RunCommand(
            ("auditwheel", "repair", os.path.join(".", resolution.build.path)),
            before=f"build it on glibc {promised}, or correct its tag: ",
        )
        yield UnfitTag(Severity.WARNING, file, platform, message, fix)


def _glibc_needs(resolution: Resolution) -> Iterator[tuple[Version, str]]:
    for file in resolution.processes.files:
        elf = resolution.system.open(file.path)
        with suppress(BadElfError):  # Which `bad-elf` reports.
            for need in elf.symbols.needs.values() if isinstance(elf, ElfFile) else ():
                family, version = split_node(need.node)
                if family == "GLIBC" and version and not need.weak:
                    yield version, file.path


def _installed_without_gil(resolution: Resolution) -> Iterator[UnfitTag]:
    """A free-threaded Python imports `.abi3.so` files, though its objects have another layout."""
    cases = [
        Case(entry, None, None, resolution.importance(entry).level)
        for entry in resolution.entries
        if entry.kind is EntryKind.EXTENSION and entry.path.endswith(".abi3.so")
        if _abis(resolution, resolution.distribution(entry.path)) == {"abi3"}
    ]
    for group in grouped(cases, lambda case: case.entry.package).values():
        use = use_of(resolution, group)
        message = (
            f"{use.origin} comes from an abi3 wheel, which is not for free-threaded Python: "
            f"importing {name_of(use.file)} crashes"
        )
        fix = Reinstall(use.origin, before="let this Python choose: ")
        yield UnfitTag(severity_of(use), use.file, "abi3", message, fix, Symptoms(signal=11))


def _abis(resolution: Resolution, distribution: Distribution | None) -> set[str]:
    text = resolution.fs.read_text(f"{distribution.metadata}/WHEEL") if distribution else None
    return set(re.findall(r"(?m)^Tag: *[^-\n]+-([^-\n]+)-", text or ""))
