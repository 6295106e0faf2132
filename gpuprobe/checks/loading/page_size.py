"""`page-size`: a file is linked for smaller pages than the host's kernel uses."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeGuard

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.cases import Case, Diagnosis, grouped, use_of
from gpuprobe.checks.loading.wording import diagnostic_of, name_of, severity_of
from gpuprobe.elf.errors import Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.fixes.actions import Manual
from gpuprobe.loader.pages import Misfit, largest_page, misfit, size_name
from gpuprobe.loader.records import Failure, Refused
from gpuprobe.model.build import Installer
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import AARCH64, PAGE_SIZES
from gpuprobe.model.importance import Importance
from gpuprobe.model.problems import Use
from gpuprobe.resolve.resolution import Resolution


class _File(NamedTuple):
    """A file that does not suit the host's pages, or the largest that the host may have."""

    path: str
    linked_for: int
    misfit: Misfit


class SmallPages(NamedTuple):
    """The files of one package that are linked for small pages."""

    use: Use
    file: _File
    """The one that matters most."""
    page: int | None
    """The host's."""
    attempted: bool

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use, (path, linked_for, found) = self.use, self.file
        name, linked = name_of(path), f"is linked for {size_name(linked_for)} pages"
        if self.page:
            host = f"the host has {size_name(self.page)} pages"
        else:
            host = "the host's are not known, and Arm kernels have 4K, 16K or, as on Grace, 64K"
        what = str(use.origin) or name
        ways = [f"link {what} again with -Wl,-z,max-page-size=65536"]
        if use.origin.installer in (Installer.PIP, Installer.CONDA):
            ways.insert(0, "install a release that is built for 64K pages")
        if self.page:
            ways.append(f"boot a kernel with {size_name(linked_for)} pages")
        else:
            ways.append("settle it with --page-size, as `getconf PAGESIZE` prints it on the host")
        chain = use.chain if use.file == path else (*use.chain, name)
        dies = found.crashes or use.program
        return diagnostic_of(
            self._replace(use=use._replace(chain=chain)),
            Rule.PAGE_SIZE,
            self._severity(require_gpu),
            name,
            f"{name} {linked}, but {host}: {found.reason}",
            [Manual(each, separator="; or ") for each in ways],
            [("file", linked), ("but", host), ("why", found.reason)],
            Symptoms(refused=(path, *use.files), signal=signal.SIGSEGV if dies else None),
            file=path,
            linked_for=linked_for,
            page_size=self.page,
        )

    def _severity(self, require_gpu: bool) -> Severity:
        found, severity = self.file.misfit, severity_of(self.use, require_gpu)
        if self.page is None and self.file.linked_for > PAGE_SIZES[0]:
            return Severity.NOTE
        if self.page and found.crashes and self.attempted:
            return Severity.ERROR  # No `try` catches a signal.
        if self.page and (found.refused or found.crashes):
            return severity
        return max(severity, Severity.WARNING, key=lambda each: each.rank)


def judge_pages(diagnosis: Diagnosis) -> Iterator[SmallPages]:
    resolution = diagnosis.resolution
    cases = [*_refused(diagnosis), *_mapped(resolution)]

    def package(case: Case[_File]) -> object:
        origin = resolution.origin(case.failure.path)
        return origin if origin.name else case.entry.package or case.failure.path

    for group in grouped(cases, package).values():
        group.sort(key=lambda c: not (c.failure.misfit.refused or c.failure.misfit.crashes))
        group.sort(key=lambda case: case.level.rank)
        first, use = group[0], use_of(resolution, group)
        files = tuple(dict.fromkeys(case.failure.path for case in group))
        use = use._replace(origin=resolution.origin(files[0]), files=files)
        attempted = first.level is Importance.ATTEMPTED
        yield SmallPages(use, first.failure, resolution.host.page_size, attempted)


def _refused(diagnosis: Diagnosis) -> Iterator[Case[_File]]:
    resolution = diagnosis.resolution
    own = [case for case in diagnosis.cases if _is_own(case.failure)]
    diagnosis.cases = [case for case in diagnosis.cases if not _is_own(case.failure)]
    for case in own:
        if isinstance(elf := resolution.system.open(case.failure.path), ElfFile):
            yield from _unfit(resolution, case, case.failure.path, elf)


def _is_own(failure: Failure) -> TypeGuard[Refused]:
    return isinstance(failure, Refused) and failure.defect is Defect.PAGE_SIZE


def _mapped(resolution: Resolution) -> Iterator[Case[_File]]:
    """Programs, and libraries that the loader accepts or that it would with 4K pages."""
    page = resolution.host.page_size
    for elf, users in resolution.files.items():
        judged = page or str(elf.architecture) == AARCH64
        if judged and misfit(elf, page or PAGE_SIZES[-1], None):
            for entry, loaded in users if resolution.owns(resolution.path_of(elf)) else ():
                case = Case(entry, None, loaded, resolution.importance(entry).level)
                if case.level is not Importance.UNUSED:
                    yield from _unfit(resolution, case, loaded.path, elf)


def _unfit(
    resolution: Resolution, case: Case[Any], path: str, elf: ElfFile
) -> Iterator[Case[_File]]:
    glibc = resolution.process_of(case.entry).search.runtime.glibc
    if found := misfit(elf, resolution.host.page_size or PAGE_SIZES[-1], glibc):
        file = _File(path, largest_page(elf, glibc), found)
        yield Case(case.entry, file, case.requester, case.level)


def describe_unused(path: str, failure: Failure) -> Iterator[tuple[str, str]]:
    if _is_own(failure):
        other = "" if failure.path == path else f"needs {failure.name}, which "
        yield name_of(failure.path), other + failure.reason.partition(":")[0]
