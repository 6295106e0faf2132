"""What a new build needs or drops that the old one did not."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpuprobe.model.finding import Finding, NotChecked
from gpuprobe.model.requirements import OutsideLibrary


class Moved(NamedTuple):
    """A minimum requirement that changed. None is no requirement."""

    what: str
    """A field of `Requirements`, or an outside library's name."""
    old: str | None
    new: str | None
    file: str
    """The one that sets the new value, or else that set the old."""
    worse: bool

    @property
    def lost(self) -> bool:
        """CUDA or ROCm has gone, which asks no more of a host."""
        return self.worse and self.new is None


class ArchitectureChange(NamedTuple):
    """The GPU architectures that one file gained and lost."""

    file: str
    added: tuple[str, ...]
    dropped: tuple[str, ...]


class RemovedExports(NamedTuple):
    """The symbols that one library no longer exports."""

    library: str
    symbols: tuple[tuple[str, str | None], ...]
    """Each mangled name, with its version where only that version is gone."""


class ChangedFile(NamedTuple):
    """A native file that differs between the two builds."""

    old: str
    new: str
    parts: tuple[str, ...]
    """The sections and dynamic entries that differ."""


class FileChanges(NamedTuple):
    """How the native files of two builds compare."""

    changed: tuple[ChangedFile, ...] = ()
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    exports: tuple[RemovedExports, ...] = ()
    same: int = 0
    not_checked: tuple[NotChecked, ...] = ()


@dataclass(frozen=True)
class Difference:
    """The result of comparing an old build with a new one."""

    old: str
    new: str
    """The two paths, as given."""
    floors: tuple[Moved, ...] = ()
    architectures: tuple[ArchitectureChange, ...] = ()
    libraries_added: tuple[OutsideLibrary, ...] = ()
    """Also those that were optional and are now required."""
    libraries_dropped: tuple[OutsideLibrary, ...] = ()
    defects: tuple[Finding, ...] = ()
    """Errors on any host, that the old build did not have."""
    files: FileChanges = field(default_factory=FileChanges)
    not_checked: tuple[NotChecked, ...] = ()

    @property
    def needs_more(self) -> bool:
        rose = any(each.worse and not each.lost for each in self.floors)
        return rose or bool(self.libraries_added)

    @property
    def supports_less(self) -> bool:
        dropped = any(each.dropped for each in self.architectures)
        lost = any(each.lost for each in self.floors)
        return dropped or lost or bool(self.files.exports or self.defects)

    @property
    def worse(self) -> bool:
        return self.needs_more or self.supports_less

    @property
    def same(self) -> bool:
        needs = (self.floors, self.architectures, self.libraries_added, self.libraries_dropped)
        files = (self.files.changed, self.files.added, self.files.removed)
        return not any((*needs, *files, self.defects))
