"""What can be told of source that does not parse, as when it is in newer syntax than ours."""

from __future__ import annotations

import ast
import keyword
import re
from itertools import islice

_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^()]*\)|[\w., *]+)")
_STRING = re.compile(r"""["']([\w./+*-]{3,200})["']""")
_MOST = 500


def salvage(text: str) -> list[ast.stmt]:
    """Its imports and loads, under a condition that cannot be decided: they prove nothing."""
    body: list[ast.stmt] = []
    for found in islice(_IMPORT.finditer(text), _MOST):
        dots, module, listed = found.groups("")
        words = [item.split() for item in listed.strip("()").split(",", _MOST)[:_MOST]]
        names = [
            ast.alias(each[0], each[2] if len(each) == 3 else None)
            for each in words
            if each and not keyword.iskeyword(each[0])
        ]
        from_module = ast.ImportFrom(module or None, names, len(dots))
        body.append(from_module if dots or module else ast.Import(names))
    unknown = ast.Name("<unknown>", ast.Load())
    if any(word in text for word in ("CDLL", "LoadLibrary", "load_library")):
        strings: list[ast.expr] = [ast.Constant(each) for each in _STRING.findall(text)[:_MOST]]
        mode = ast.Attribute(
            unknown, "RTLD_GLOBAL" if "RTLD_GLOBAL" in text else "RTLD_NOW", ast.Load()
        )
        opener = ast.Attribute(unknown, "CDLL", ast.Load())
        body.append(ast.Expr(ast.Call(opener, [ast.Call(unknown, strings, []), mode], [])))
    return [ast.If(unknown, body, [])]
