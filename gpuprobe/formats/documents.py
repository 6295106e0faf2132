"""From a stored file's bytes to the members of its JSON object."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from gpuprobe.formats.shapes import COUNT, Decimal, plain_key, shown
from gpuprobe.model.errors import InputError


class Format(NamedTuple):
    """A kind of stored JSON document."""

    name: str
    writer: str
    """The command that saves one."""
    reader: str
    """How it is given to `check`."""
    marks: tuple[str, ...]
    """Keys that no other kind has."""
    schema: int = 1
    """Raised with any change that an older reader would misjudge. Earlier ones stay readable."""

    def members(self, document: dict[str, Any]) -> dict[str, Any]:
        """The document less its head, which is read first as it explains any unknown key."""
        plain = {plain_key(key): value for key, value in document.items()}
        kind = next((each for each in _KINDS if not plain.keys().isdisjoint(each.marks)), None)
        if kind not in (None, self):
            raise InputError(f"is {kind.name}, not {self.name}; {kind.reader or self._advice}")
        stated = plain.get("schema")
        schema = self.schema if stated is None else COUNT.read(stated, "schema")
        if schema > self.schema:
            raise InputError(
                f"has schema {schema}, which is newer than this gpuprobe reads ({self.schema}); "
                "upgrade gpuprobe"
            )
        if kind is None and self is not PROFILE:  # A profile may leave out anything.
            raise InputError(f"is not {self.name}; {self._advice}")
        if schema == 0 or (stated is None and self is not PROFILE):
            raise InputError(f"its schema must be the number {self.schema}")
        return {key: each for key, each in document.items() if plain_key(key) not in _HEAD}

    @property
    def _advice(self) -> str:
        return f"save one with `gpuprobe {self.writer}`"


BASELINE = Format("a baseline", "check --write-baseline", "give it with --baseline", ("accepted",))
REQUIREMENTS = Format(
    "a requirements file", "requires --format json", "give it as the path", ("builds",)
)
PROFILE = Format(
    "a profile", "host --format json", "give it with --host", ("cpu", "driver", "gpus")
)
# A requirements file has a profile's marks too, so the order counts.
_KINDS = (
    Format("a report", "", "", ("verdict",)),
    Format("a Kubernetes object", "", "give a list of nodes with --host", ("apiversion",)),
    BASELINE,
    REQUIREMENTS,
    PROFILE,
)
_HEAD = ("$schema", "schema", "kind")


def decode(data: bytes) -> str:
    """PowerShell's `>` writes UTF-16, and Notepad a byte-order mark."""
    encoding = json.detect_encoding(data)
    return data.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")


def parse_object(text: str, *, unique_keys: bool = True) -> dict[str, Any]:
    if not text or text.isspace():
        raise InputError("is empty")
    try:
        document = (_UNIQUE_KEYS if unique_keys else _ANY_KEYS).decode(text)
        if "\\u" in text:  # No path or name can hold half a surrogate pair, nor can output.
            json.dumps(document, ensure_ascii=False).encode("utf-8", "surrogateescape")
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise InputError(f"has {half}, which is only half of a character") from None
    except json.JSONDecodeError as error:
        raise InputError(_syntax_error(error)) from None
    except ValueError:
        raise InputError("has a number that is too long") from None
    if not isinstance(document, dict):
        raise InputError("is not a JSON object")
    return document


def _syntax_error(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].strip(), error.doc[error.pos :].rstrip()
    cause = error.msg
    if before.startswith("{") and not after.endswith("}") and cause != "Extra data":
        return f"is cut short at line {error.lineno}; save it again"
    if after.startswith(("//", "/*", "#")):
        cause = 'JSON has no comments; a profile has "about" for them, and a baseline "reason"'
    elif before.endswith(",") and after.startswith(("}", "]")):
        cause = "a comma must not end a list or an object"
    elif after.startswith("\xa0"):
        cause = "a no-break space (U+00A0) stands for a space"
    elif not before and not after.startswith(("{", "[")):
        cause = f"it starts with {shown(after[:20])}, not with {{"
    return f"is not valid JSON: {cause} (line {error.lineno}, column {error.colno})"


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        twice = next(key for key, _ in pairs if found.pop(key, found) is found)
        raise InputError(f"has the key {shown(twice)} twice")
    return found


_ANY_KEYS = json.JSONDecoder(parse_float=Decimal)
_UNIQUE_KEYS = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_unique)
