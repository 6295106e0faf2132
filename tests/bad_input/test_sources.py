"""Python sources that do not parse, or that are built to cost too much."""

import pytest

from tests.support.confined import assert_all_say, confined

START = "import ctypes, sys\nCDLL = ctypes.CDLL\nmany = [" + "1, " * 64 + "]\n"
LOOPS = "".join(f"{' ' * depth}for n in many:\n" for depth in range(6)) + " " * 6
FEW_STEPS = "from gpuprobe.model import limits; limits.IMPORT_STEPS = 100_000"
SHORT_TIME = "from gpuprobe.model import limits; limits.IMPORT_SECONDS = 0.2"


def checked(package, source, prelude=""):
    package.start.write_text(f"{START}{source}\nfrom . import _C\n")
    return confined(["check", package.folder], prelude=prelude)[0]


@pytest.mark.parametrize(
    "content",
    [b"def (:\n", b"\0\xff\xfe" * 50, b"a = " + b"(" * 10_000, b"if a:\n" + b" b c\n" * 9],
    ids=["syntax", "binary", "nesting", "block"],
)
def test_a_source_that_does_not_parse_is_named(package, content):
    package.start.write_bytes(content)

    outcomes = package.run()

    assert outcomes["check"].status == 0
    assert_all_say("is not all in a syntax that gpuprobe reads", outcomes, ("check", "requires"))


HARMLESS = {
    "shared collections": "a = ()\n" + f"a = ({'a, ' * 250})\n" * 6 + "print(a)\n" * 20,
    "doubling text": "a = 'x'\n" + "a = a + a\n" * 100,
    "growing text": f"'{'a' * 500_000}'.replace('a', '{'b' * 256}')\n" * 2,
    "recursion": "def f():\n    f(); f(); f(); f()\nf()",
    "an unknown path": "sys.path.append(unknown())\nsys.path.append(None)\nimport os",
    "a name that never ends": "# " + "/libone." * 100_000,
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_comes_after_is_still_followed(package, name):
    status, text = checked(package, HARMLESS[name])

    assert status == 1 and "error[missing-library] pkg/_C" in text


def test_a_name_with_a_lone_surrogate_is_one_that_is_not_understood(package):
    status, text = checked(package, "CDLL('\\ud800')\nCDLL('/\\ud800')")

    assert status == 0 and "warning[missing-library] pkg/_C" in text


def test_other_modules_are_followed_past_an_unknown_path(build, package):
    package.start.write_text("import sys\nsys.path.append(unknown())\n")
    build.write("site/pkg/user.py", "from . import _C\n")

    assert package.run()["check"].status == 1


EXPLOSIVE = {
    "loops": (LOOPS + "pass", FEW_STEPS),
    "comprehensions": ("[" * 8 + "1" + " for n in many]" * 8, FEW_STEPS),
    "long statements": (LOOPS + f"[{'f(1), ' * 20_000}]", FEW_STEPS),
    "loads": (LOOPS + "CDLL('libm.so.6')", ""),
    "slow steps": (
        f"u = f{tuple(str(n) * 150 for n in range(48))}\n{LOOPS}f'{'{u}' * 50}'",
        SHORT_TIME,
    ),
}


@pytest.mark.parametrize("name", EXPLOSIVE)
def test_too_much_to_follow_is_said(package, name):
    _, text = checked(package, *EXPLOSIVE[name])

    assert "warning[missing-library]" in text
    assert "not checked: some imports (there is more Python source than gpuprobe follows)" in text


@pytest.mark.parametrize(
    ("line", "count", "says"),
    [
        ("1,", 3 << 20, "is too large to parse"),
        ("a = 1\n", 2 << 20, "is larger than the limit, 8 MiB"),
    ],
)
def test_a_huge_source_is_named(package, line, count, says):
    assert f"__init__.py may load (the source {says})" in checked(package, line * count).text
