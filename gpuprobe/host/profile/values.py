"""JSON as people type it: keys in any case, and versions with or without their quotes."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from gpuprobe.model.version import Version


class ProfileError(Exception):
    """Why a profile is refused. The caller adds the file's name."""


def decode(data: bytes) -> str:
    """PowerShell's `>` writes UTF-16, and Notepad a byte-order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise ProfileError(f"is not UTF-8 text (at byte {error.start})") from None


def parse_object(text: str) -> dict[str, Any]:
    """Numbers stay as they are spelled: glibc 2.30 is not 2.3."""
    if not text or text.isspace():
        raise ProfileError("is empty")
    try:
        document = _DECODER.decode(text)
        if "\\u" in text:  # No path or name can hold such a character, nor can output.
            json.dumps(document, ensure_ascii=False).encode("utf-8", "surrogateescape")
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise ProfileError(f"has {half}, which is only half of a character") from None
    except json.JSONDecodeError as error:
        at_the_end = error.pos >= len(text.rstrip()) or not text.rstrip().endswith("}")
        if at_the_end and text.lstrip().startswith("{") and error.msg != "Extra data":
            raise ProfileError(f"is cut short at line {error.lineno}; save it again") from None
        raise ProfileError(
            f"is not valid JSON: {_cause(error)} (line {error.lineno}, column {error.colno})"
        ) from None
    except RecursionError:
        raise ProfileError("is nested too deeply to be a profile") from None
    if not isinstance(document, dict):
        raise ProfileError('is not a JSON object, such as {"cpu": "x86-64-v2"}')
    return document


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith(("//", "/*", "#")):
        return 'JSON has no comments; put them under "about"'
    if before.endswith(",") and after.startswith(("}", "]")):
        return "a comma must not end a list or an object"
    if not before and not after.startswith(("{", "[")):
        return f"it starts with {shown(after[:20])}, not with {{"
    return error.msg


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        twice = next(key for key, _ in pairs if found.pop(key, found) is found)
        raise ProfileError(f"has the key {shown(twice)} twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=str, parse_int=str)


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def fields(
    value: Any, where: str, keys: Collection[str], aliases: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """An object's members, by their proper keys."""
    if not isinstance(value, dict):
        raise ProfileError(f"{where} must be a text or an object, not {shown(value)}")
    found = {}
    for typed, member in value.items():
        key = typed if typed in keys else (aliases or {}).get(plain_key(typed), plain_key(typed))
        if key not in keys:
            from difflib import get_close_matches

            close = get_close_matches(key[:80], keys, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(keys)}"
            raise ProfileError(f"unknown key {shown(typed)} in {where}; {advice}")
        if key in found:
            raise ProfileError(f"{where} gives {key!r} twice")
        found[key] = member
    return found


def text(value: Any, where: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ProfileError(f"{where} must be a text, not {shown(value)}")
    return value.strip()


def texts(value: Any, where: str) -> tuple[str, ...]:
    """A list of words, or the words in one text."""
    if isinstance(value, str):
        return tuple(value.replace(",", " ").split())
    if not isinstance(value, list) or not {str}.issuperset(map(type, value)):
        raise ProfileError(f"{where} must be a list of texts, not {shown(value)}")
    return tuple(value)


def version(value: Any, where: str) -> Version | None:
    if (typed := text(value, where)) is None:
        return None
    if parsed := Version.parse(typed):
        return parsed
    raise ProfileError(f"{where} must be a version, with numbers and dots, not {shown(value)}")


def whole_number(value: Any, where: str) -> int | None:
    if value is None:
        return None
    digits = value.strip().removesuffix(".0") if isinstance(value, str) else ""
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
        raise ProfileError(f"{where} must be a whole number, not {shown(value)}")
    return int(digits)


def flag(value: Any, where: str, default: bool) -> bool:
    if value is None:
        return default
    word = str(value).strip().lower() if isinstance(value, str | bool) else ""
    if word not in ("true", "false", "yes", "no"):
        raise ProfileError(f"{where} must be true or false, not {shown(value)}")
    return word in ("true", "yes")


def shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return repr(value[:80]) if isinstance(value, str) else json.dumps(value)
