"""Runs uv, with the user's own settings for it."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

from gpuprobe.model.errors import InputError
from gpuprobe.model.extras import missing_extra
from gpuprobe.model.host import Host
from gpuprobe.model.secrets import without_secrets

# The minor versions of glibc for which uv has a `--python-platform`.
_GLIBCS = (17, 28, *range(31, 41))
_USUAL_GLIBC = 28
_LONGEST_MESSAGE = 600
_QUOTED_LINE = re.compile(r"(?:\n *\d* \|.*)+")
# uv is given a copy of a pylock.toml, whose lines are not the user's.
_PLACE_IN_COPY = re.compile(
    r"(?<=`pylock.toml` file):[^|]*TOML parse error at line \d+, column \d+"
)


class Platform(NamedTuple):
    """What decides which wheels are installed."""

    python: tuple[int, int]
    name: str
    """As uv spells it."""
    exact: bool
    """False where the host may take more wheels than that name does."""

    @classmethod
    def of(cls, host: Host, python: tuple[int, int]) -> Platform:
        machine, libc = host.machine or os.uname().machine, host.libc
        if machine not in ("x86_64", "aarch64"):
            raise InputError(f"wheels are fetched for x86_64 and aarch64, not for {machine}")
        if libc and libc.name == "musl":
            return cls(python, f"{machine}-unknown-linux-musl", False)
        own = libc.version.minor if libc and libc.version else None
        glibc = max((n for n in _GLIBCS if n <= (own or _USUAL_GLIBC)), default=_GLIBCS[0])
        return cls(python, f"{machine}-manylinux_2_{glibc}", glibc == own)

    @property
    def version(self) -> str:
        return "{}.{}".format(*self.python)

    @property
    def site(self) -> str:
        """Where a prefix has its packages."""
        return f"lib/python{self.version}/site-packages"

    def flags(self) -> tuple[str, ...]:
        """uv runs the interpreter that it is given, so that is gpuprobe's own."""
        target = ("--python-version", self.version, "--python-platform", self.name)
        return "--no-build", "--python", sys.executable, *target


class UvError(InputError):
    """uv failed. `said` is all of its output, for telling the causes apart, and is never shown."""

    def __init__(self, said: str) -> None:
        self.said = said
        report = re.split(r"(?m)^\s*hint:", said[max(0, said.find("error: ")) :])[0]
        report = _QUOTED_LINE.sub(":", _PLACE_IN_COPY.sub("", report))
        parts = (" ".join(each.split()) for each in re.split(r"(?m)^\s*(?:error|cause):", report))
        first, *causes = [*filter(None, parts)] or ["uv failed"]
        super().__init__(without_secrets(": ".join([first, *causes[-1:]]))[:_LONGEST_MESSAGE])


class Uv:
    """What it installs lasts until `stack` is closed."""

    def __init__(self, stack: ExitStack, tell: Callable[[str], None]) -> None:
        try:
            import tomli_w  # noqa: F401
            from uv import find_uv_bin

            self._program = find_uv_bin()
        except (ImportError, FileNotFoundError):
            raise missing_extra("online", "fetching wheels") from None
        self._tell = tell
        # Beside the cache, the files that are installed are hard links.
        cache = os.path.abspath(self.run("starting uv", "cache", "dir").strip())
        with _on_disk(cache):
            os.makedirs(cache, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(prefix=".gpuprobe-", dir=cache)
        self._scratch = stack.enter_context(scratch)

    def write(self, name: str, text: str) -> str:
        """A file for uv to read."""
        with _on_disk(self._scratch):
            path = os.path.join(tempfile.mkdtemp(dir=self._scratch), name)
            with open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
                file.write(text)
        return path

    def install(self, doing: str, platform: Platform, *arguments: str) -> str:
        """Returns a new prefix that holds the wheels."""
        prefix = os.path.dirname(self.write("pyvenv.cfg", ""))
        flags = ("--prefix", prefix, "--no-compile-bytecode", "--link-mode", "hardlink")
        self.run(doing, "pip", "install", *platform.flags(), *flags, *arguments)
        # uv lays it out for the interpreter that it ran.
        with _on_disk(prefix):
            for lib in (f"{prefix}/lib", f"{prefix}/lib64"):
                if os.path.isdir(own := "{}/python{}.{}".format(lib, *sys.version_info)):
                    os.rename(own, f"{lib}/python{platform.version}")
        return prefix

    def run(self, doing: str, *arguments: str) -> str:
        """Its standard output. The last line of the other is told as progress."""
        command = [self._program, "--no-python-downloads", "--color", "never", *arguments]
        environment = {**os.environ, "UV_NO_WRAP": "1"}
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
            )
            try:
                while process.poll() is None:
                    steps = re.findall(r"(?m)^ ?(?:Resolved|Download|Prepared).*", _text(errors))
                    self._tell(": ".join([doing, *map(without_secrets, steps[-1:])]))
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.2)
            finally:
                process.kill()
                process.wait()
            if process.returncode:
                raise UvError(re.sub(r"[^\s`]*\.gpuprobe-\w+/\w+/", "", _text(errors)))
            return _text(output)


def _text(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


@contextmanager
def _on_disk(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; set UV_CACHE_DIR") from None
