"""The short way past argparse must read what argparse reads."""

import pytest

from gpuprobe.cli import check
from gpuprobe.cli.flags import ALL_FLAGS, options_from
from gpuprobe.cli.parser import Parser


@pytest.mark.parametrize("flag", [f"--{each.name}" for each in ALL_FLAGS if each.value])
def test_a_flag_with_a_value(flag):
    words = ["one", flag, "a=1", "two", flag, "b=2"]
    parser = Parser("check", "")
    check.add_arguments(parser)

    plain, parsed = check.plain_arguments(words), parser.read(words)

    assert vars(plain).items() <= vars(parsed).items()
    assert options_from(plain) == options_from(parsed)


@pytest.mark.parametrize(
    "words", ["", "--cpu k8", "a --cpu", "a --host -", "a --strict", "a --cpu=k8", "a -- b", "a -h"]
)
def test_all_else_is_left_to_argparse(words):
    assert check.plain_arguments(words.split()) is None
