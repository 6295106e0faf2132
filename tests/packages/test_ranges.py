"""The quick judge of version ranges."""

import itertools

import pytest
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gpuprobe.packages.ranges import within

VERSIONS = ["1", "1.0", "1.2", "1.2.0", "1.2.3", "1.10", "2.0.0", "1!0.5"]
ENDINGS = ["", "rc1", "a0", ".post0", ".dev1", "+cpu"]


def test_it_never_contradicts_packaging():
    tests, decided = ["==", "!=", "<", "<=", ">", ">=", "~="], 0
    for test, bound, end in itertools.product(tests, VERSIONS, [*ENDINGS, ".*"]):
        try:
            specifier = SpecifierSet(test + bound + end)
        except InvalidSpecifier:
            continue
        for version in map("".join, itertools.product(VERSIONS, ENDINGS)):
            if (answer := within(version, test + bound + end)) is not None:
                decided += 1
                assert answer == specifier.contains(version, True), (version, specifier)
    assert decided > 5000


@pytest.mark.parametrize(
    ("version", "bounds", "answer"),
    [
        ("1.26.4", ">=1.23,<2.0a0", True),
        ("2.0.0", ">=1.23,<2.0a0", False),
        ("3.12.1", "3.12.*", True),
        ("3.13.0", "3.12.*", False),
        ("1.5", "1.2|>=1.4", True),
        ("1.3", "1.2|>=1.4", False),
        ("1.1.1w", ">=1.1.1k,<1.1.2a", None),
        ("2025b", "", True),
    ],
)
def test_condas_bounds(version, bounds, answer):
    assert within(version, bounds) is answer
