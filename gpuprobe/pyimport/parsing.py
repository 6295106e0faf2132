"""`ast.parse` without its warnings.

Warning filters belong to the whole process, so the text is changed to give no cause for one.
"""

from __future__ import annotations

import ast
import re

from gpuprobe.pyimport.budget import on_new_stack

# The backslash of an invalid escape, after any pairs. \N, \u and \U are invalid in bytes.
# The name of a \N goes too, or an f-string would take it for a field.
_ESCAPE = re.compile(
    r"""(\\(?<!\\\\)(?:\\\\)*+)(?:(N)\{[\w -]+\}|(?![\\\r\n'"abfnrtvx0-7])|(?=[4-7][0-7]{2}))"""
)
_MASK = "\x01\x02"
_AMBIGUOUS = re.compile(f"{_MASK}[NuU4-7]")
# A number that runs into a keyword, as in `1if`.
_NUMBER = re.compile(
    r"[0-9](?<!\w.)(?:(?<=0)[xXoObB][\da-fA-F_]++|[\d_]*+\.?+[\d_]*+(?:[eE][-+]?[\d_]++)?+[jJ]?+)"
    r"(?=and|else|for|i[fns]|not|or)"
)
_GAP = "\f\t\f"
_LAZY = re.compile(r"(?m)^([ \t]*)lazy[ \t]+(?=import\s|from\s[\w. ]+\simport\b)")


def parse(text: str) -> list[ast.stmt] | None:
    """None where it is not Python. Read its strings with `original_text`."""
    text = _ESCAPE.sub(lambda found: found[1][:-1] + _MASK + (found[2] or ""), text)
    text = _NUMBER.sub(rf"\g<0>{_GAP}", text)
    if "lazy " in text:
        # Python 3.15's `lazy import` runs when its name is first used, which may be never.
        text = _LAZY.sub(r"\1if __first_use__: ", text)
    try:
        try:
            return ast.parse(text).body
        except (RecursionError, SystemError):
            # The depth that it allows depends on the caller's, and 3.11 shares it among threads.
            return on_new_stack(lambda: ast.parse(text).body)
    except (SyntaxError, ValueError, RecursionError, SystemError, MemoryError):
        return None


def original_text(constant: str) -> str | None:
    """A parsed string as the source has it; None where that depends on whether it was raw."""
    if _MASK in constant and _AMBIGUOUS.search(constant):
        return None
    return constant.replace(_MASK, "\\").replace(_GAP, "")
