"""As much of the shell as an image's start needs: words, and plain assignments."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?([-+])([^{}]*))?\})")
_ASSIGNMENT = re.compile(r"(?:export\s+)?([A-Za-z_]\w*)=(\S.*|)")
_NO_EFFECT = re.compile(r"|#.*|export(?:\s+\w+)+|echo\s[^;&|]*")
_LONGEST = 1 << 17


def words(line: str) -> list[str]:
    """Operators are words too. None are given where the quotes do not match."""
    lexer = shlex.shlex(line[:_LONGEST], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """`$NAME`, `${NAME}`, `${NAME:-OTHER}` and `${NAME:+OTHER}`, the innermost first."""

    def value(found: re.Match[str]) -> str:
        own = variables.get(found[1] or found[2], "")
        return {None: own, "-": own or found[4], "+": own and found[4]}[found[3]]

    for _ in range(3):
        text = _VARIABLE.sub(value, text)[:_LONGEST]
    return text


def assigned(script: str, variables: Mapping[str, str]) -> tuple[dict[str, str], bool]:
    """The variables after a script's assignments, and whether those are all that it does.

    Reading stops at the first condition or loop, as what follows may not be run.
    """
    after, whole = dict(variables), True
    for line in map(str.strip, script.replace("\\\n", "").splitlines()):
        if re.match(r"(?:if|case|for|while)\s", line):
            return after, False
        found = _ASSIGNMENT.fullmatch(line)
        value = words(found[2]) if found else []
        if found and len(value) < 2 and not re.search(r"`|\$\(", found[2]):
            text = "".join(value)
            after[found[1]] = text if found[2].startswith("'") else expanded(text, after)
        elif not _NO_EFFECT.fullmatch(line):
            whole = False
    return after, whole
