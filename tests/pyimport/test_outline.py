"""The outline must be the whole parse, less the bodies that it puts off."""

import ast
import sysconfig
from pathlib import Path

import pytest

from gpuprobe.pyimport.outline import Definition, Outline
from gpuprobe.pyimport.parsing import original_text

STDLIB = Path(sysconfig.get_path("stdlib"))
TRICKY = [
    'def f():\n    x = """\nimport inside\n"""\nimport after\n',
    'def f():\n    x = \'"""\'\nimport between\ndef g():\n    x = \'"""\'\nimport after\n',
    'def f():\n    # """\n    pass\nimport between\n# """\nimport after\n',
    "def f(\na,\nb):\n    pass\nimport after\n",
    "@decorated(\n    1\n)\nclass C:\n\n# comment\n    x = 1\nimport after\r\n",
    'def f():\n    x = "a \\\n(b)"\ndef g():\n    pass  # \\\nimport after\n',
    'def f():\n    """a \\""" \\\\"""\n@one\n# comment\n@two(3)\nasync def g(): pass\npass\n',
]


def restored(outline):
    for node in outline.body:
        whole = outline.whole(node) if isinstance(node, Definition) else node
        if isinstance(node, Definition):
            whole.decorator_list = outline.decorators(node)
        for each in ast.walk(whole):
            if isinstance(each, ast.Constant) and isinstance(each.value, str):
                each.value = original_text(each.value)
            elif isinstance(each, ast.Constant) and isinstance(each.value, bytes):
                each.value = original_text(each.value.decode("latin-1")).encode("latin-1")
        yield ast.dump(whole)


@pytest.mark.parametrize("text", TRICKY)
def test_tricky_sources(text):
    assert list(restored(Outline(text))) == list(map(ast.dump, ast.parse(text).body))


def test_a_string_that_goes_on_at_the_margin_leaves_bodies_unparsed():
    outline = Outline('def f():\n    x = "a \\\n(b)"\n@g\ndef h():\n    import inside\n')

    assert [each.body for each in outline.body] == [[], []]
    assert outline.line_of(outline.whole(outline.body[1]).body[0]) == 6


@pytest.mark.parametrize("name", ["argparse", "doctest", "ctypes/__init__", "tokenize", "typing"])
def test_the_standard_library(name):
    text = (STDLIB / f"{name}.py").read_text().replace("\nlazy ", "\n")

    assert list(restored(Outline(text))) == list(map(ast.dump, ast.parse(text).body))
