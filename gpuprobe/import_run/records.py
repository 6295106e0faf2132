"""How a real import ended."""

from collections.abc import Mapping
from typing import NamedTuple


class ChildPython(NamedTuple):
    """The interpreter that imports, and the environment that it is given."""

    python: str
    environment: Mapping[str, str]


class PythonPaths(NamedTuple):
    """What an interpreter says of itself."""

    executable: str
    """Past a wrapper script."""
    search_path: tuple[str, ...]
    """`sys.path`, then the folders in which import hooks find the modules asked about."""
    installed: tuple[str, ...]
    """The part of `sys.path` that is not the standard library."""
    library_path: str
    """LD_LIBRARY_PATH as it sees it, which a wrapper may have changed."""
    absent: tuple[str, ...]
    """The top-level packages, of the modules asked about, that it does not have."""


class Thrown(NamedTuple):
    """One exception."""

    kind: str
    text: str
    module: str
    """For an ImportError, the module that it is about."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}" if self.text else self.kind


class Uncaught(NamedTuple):
    """An import that ended in an exception."""

    chain: tuple[Thrown, ...]
    """The exception, then those that led to it."""
    traceback: str
    files: tuple[str, ...]
    """Of the traceback's frames, innermost first."""


class Fault(NamedTuple):
    """The instruction at which a signal arose."""

    library: str
    """Empty for code that no file holds, such as a JIT's."""
    offset: int
    """In the file."""
    code: bytes
    """The bytes from there on."""


class Signalled(NamedTuple):
    """An import that a signal killed."""

    number: int
    stack: str
    """Python's frames at that moment, innermost first."""
    fault: Fault | None = None


class Exited(NamedTuple):
    """An import that ended its process."""

    status: int


class Hung(NamedTuple):
    """An import that passed its time limit."""

    timeout: float
    stack: str


Failure = Uncaught | Signalled | Exited | Hung


class ImportAttempt(NamedTuple):
    """One module's import, or the interpreter's shutdown after the imports."""

    module: str | None
    """None for the shutdown."""
    failure: Failure | None
    seconds: float
    peak_memory: int | None
    output: str
    """The end of what it printed, on stdout and stderr together."""
    mapped: tuple[str, ...] = ()
    """The real paths of the files whose code was in the process afterwards, if it lived."""

    @property
    def not_found(self) -> bool:
        """The module itself, or a package above it, does not exist."""
        if not isinstance(self.failure, Uncaught):
            return False
        first = self.failure.chain[0]
        named = f"{self.module}.".startswith(f"{first.module}.")
        return first.kind == "ModuleNotFoundError" and named and not self.failure.files
