"""What every file system offers."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator

from gpuprobe.model import limits


class FileSystem:
    """Paths are absolute, and the target's own. Only `size` and `read` raise `OSError`."""

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def lexists(self, path: str) -> bool:
        """True also for a link that leads nowhere."""
        return os.path.lexists(path)

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(path)

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def is_link(self, path: str) -> bool:
        return os.path.islink(path)

    def is_listable(self, folder: str) -> bool:
        return os.access(folder, os.R_OK | os.X_OK)

    def real(self, path: str) -> str:
        """The path with every link resolved."""
        return os.path.realpath(path)

    def identity(self, path: str) -> Hashable | None:
        """Equal for two paths to one file or folder; None where the path leads nowhere."""
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        return status.st_dev, status.st_ino

    def names(self, folder: str) -> list[str]:
        """A folder's entries, sorted; none where it cannot be listed."""
        try:
            return sorted(os.listdir(folder))
        except (OSError, ValueError):
            return []

    def files_under(self, folder: str) -> Iterator[str]:
        """Every file below a folder. Links to folders are not followed."""
        return (f"{top}/{name}" for top, _, names in os.walk(folder) for name in sorted(names))

    def size(self, path: str) -> int:
        return os.stat(path).st_size

    def read(self, path: str, most: int = limits.TEXT_BYTES) -> bytes:
        """Up to `most` bytes of a regular file."""
        if "\0" in path or (os.stat(path) and not os.path.isfile(path)):
            raise OSError(22, "Not a regular file")
        with open(path, "rb") as file:
            return file.read(min(most, self.size(path)))

    def read_bytes(self, path: str, most: int = limits.TEXT_BYTES) -> bytes | None:
        """As `read`, but None where there is no regular file to read."""
        try:
            return self.read(path, most)
        except OSError:
            return None

    def read_text(self, path: str, most: int = limits.TEXT_BYTES) -> str | None:
        data = self.read_bytes(path, most)
        return None if data is None else data.decode("utf-8-sig", "surrogateescape")
