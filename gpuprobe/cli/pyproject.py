"""The table `[tool.gpuprobe]` in the working directory's pyproject.toml."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from gpuprobe.fs.local import LOCAL
from gpuprobe.model.errors import InputError

if TYPE_CHECKING:
    from argparse import Namespace

FILE = "pyproject.toml"
WHERE = f"{FILE}: [tool.gpuprobe]"


def is_setting(arguments: Namespace, flag: str) -> bool:
    """Whether `flag` ("--host") came from the file, and was not typed."""
    return any(word.partition("=")[0] == flag for word in getattr(arguments, "from_settings", ()))


def read_table() -> dict[str, Any]:
    if not LOCAL.is_file(FILE):
        return {}
    from gpuprobe.fs.user_files import reading

    with reading(FILE) as data:
        if b"gpuprobe" not in data.replace(b"\0", b"").lower():  # In UTF-8 or UTF-16.
            return {}  # Its faults are not ours to report, and parsing it takes time.
        import tomllib

        from gpuprobe.formats.documents import decode

        text = re.sub("\r\n?", "\n", decode(data))
        try:
            # A driver written as the number 570.10 is not 570.1.
            table: Any = tomllib.loads(text, parse_float=str)
        except ValueError as error:
            unseen = "; the file has a no-break space (U+00A0)" if "\xa0" in text else ""
            raise InputError(f"not valid TOML: {error}{unseen}") from None
    for name in ("tool", "gpuprobe"):
        found = [value for key, value in table.items() if key.lower() == name]
        if not all(isinstance(value, dict) for value in found):
            raise InputError(f"{WHERE} must be a table")
        table = {key: value for each in found for key, value in each.items()}
    return dict(table)
