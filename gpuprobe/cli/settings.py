"""A project's settings, as the flags that they stand for."""

import argparse
import os
from collections.abc import Iterator, Sequence

from gpuprobe.cli.flags import ALL_FLAGS
from gpuprobe.cli.parser import Parser
from gpuprobe.cli.pyproject import FILE, WHERE, is_setting, read_table
from gpuprobe.cli.streams import tell
from gpuprobe.fs.local import LOCAL
from gpuprobe.model.errors import InputError
from gpuprobe.model.phrases import suggestion

_REPEATABLE = {flag.name for flag in ALL_FLAGS if flag.repeatable}
_SWITCHES = {flag.name for flag in ALL_FLAGS if flag.value is None}
_JOINED_BY = {"library-path": ":", "expect-arch": ","}
# Other commands write other things, in other formats.
_OF_REPORTS = {"format", "output"}
_LEVELS = {"quiet", "verbose"}
_KEYS = {flag.name for flag in ALL_FLAGS} | _OF_REPORTS | _LEVELS | {"timeout", "driver-stubs"}
_PLURALS = {f"{name}s": name for name in _REPEATABLE}


def with_settings(parser: Parser, words: Sequence[str]) -> argparse.Namespace:
    """The arguments, with the file's settings for each flag that `words` does not give."""
    arguments = parser.read(words)
    if getattr(arguments, "no_config", True):
        return arguments
    flags = words[: words.index("--")] if "--" in words else words
    typed = {word.partition("=")[0] for word in flags}
    if not getattr(arguments, "writes_report", False):
        typed.update(f"--{key}" for key in _OF_REPORTS)
    added = [
        word
        for key, spelled in _settings().items()
        if parser.action_of(f"--{key}") and typed.isdisjoint((f"--{key}", f"--no-{key}"))
        for word in spelled
    ]
    if not added:
        return arguments
    try:
        arguments = parser.read([*added, *words])
    except InputError as error:
        raise InputError(f"{WHERE}: {error}") from None
    arguments.from_settings = added  # For a command that refuses some flags only when typed.
    return arguments


def set_fleet_aside(arguments: argparse.Namespace) -> None:
    """For a command that looks at one host: the project's fleet must not make it refuse."""
    hosts = arguments.hosts
    if is_setting(arguments, "--host") and (len(hosts) > 1 or LOCAL.is_dir(hosts[0])):
        tell(f"gpuprobe: this is for this machine, not the fleet in {FILE}; --host names a profile")
        arguments.hosts = None


def _settings() -> dict[str, list[str]]:
    """Each setting as the words that would give it on the command line."""
    settings: dict[str, list[str]] = {}
    for written, value in read_table().items():
        key = written.strip().lower().replace("_", "-")
        key = _PLURALS.get(key, key)
        if key not in _KEYS:
            raise InputError(f"{WHERE}: unknown key {written!r}{suggestion(key, _KEYS)}")
        if key in settings:
            raise InputError(f"{WHERE}: {key} is given twice")
        try:
            settings[key] = list(_words(key, value))
        except InputError as error:
            raise InputError(f"{WHERE}: {written}: {error}") from None
    return settings


def _words(key: str, value: object) -> Iterator[str]:
    if key == "write-baseline":
        raise InputError("every run would accept its own findings; give it as a flag")
    if key in _SWITCHES | _LEVELS:
        if str(value).lower() not in ("true", "false"):
            raise InputError("must be true or false")
        if str(value).lower() == "true":
            yield f"--{key}"
        elif key in _SWITCHES:
            yield f"--no-{key}"
        return
    several = key in _REPEATABLE or key in _JOINED_BY
    items = value if several and isinstance(value, list) else [value]
    if not all(type(item) in (str, int) and "\0" not in str(item) for item in items):
        raise InputError("must be a string or a list of them" if several else "must be a string")
    texts = [str(item).strip() for item in items]
    if key == "ignore":
        from gpuprobe.policy.ignore import Ignores

        Ignores(texts)
    if key == "output" and not LOCAL.real(texts[0]).startswith(os.path.join(os.getcwd(), "")):
        # The project may be a stranger's, and checking it must be safe.
        raise InputError("must lie inside the project; give any other place as a flag")
    for text in [_JOINED_BY[key].join(texts)] if key in _JOINED_BY else texts:
        yield f"--{key}={text}"
