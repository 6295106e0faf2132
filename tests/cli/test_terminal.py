"""The commands on a real terminal of 80 columns, and in a pipe."""

import re

import pytest

from gpuprobe.cli import main
from gpuprobe.cli.dispatch import COMMANDS
from tests.support.command import COMMAND, gpuprobe, on_terminal


def screen(*words, stream="stdout", columns=80, **variables):
    seen = on_terminal([*COMMAND, *words], stream, columns, NO_COLOR="1", **variables)
    return seen.splitlines()


def overflowing(lines, width=80):
    """A path may be longer than any line."""
    return [line for line in lines if len(line) > width and not re.search(r"/\S{40}", line)]


@pytest.mark.parametrize(
    "words",
    [
        "check bad",
        "fix bad",
        "why leaf good",
        "tree bad/libtop.so",
        "explain",
        "explain missing-library",
        "host",
    ],
)
def test_a_terminal_gets_the_words_of_a_pipe_within_its_width(words, project):
    def said(text):
        return re.sub(r"[\d.]+ s$|[│#,;]", "", text.rstrip()).split()

    lines = screen(*words.split(), columns=60)

    assert overflowing(lines, 60) == []
    assert said("\n".join(lines)) == said(gpuprobe(*words.split()).stdout)


def test_a_pipe_and_a_terminal_of_no_size_get_whole_lines():
    piped = gpuprobe("explain", variables={"COLUMNS": "60"}).stdout.splitlines()

    assert overflowing(piped) and screen("explain", columns=0) == piped
    assert overflowing(screen("explain", columns=0, COLUMNS="60"), 60) == []


def test_a_refusal_wraps_too():
    lines = screen("check", "--format", "none", "x", stream="stderr")

    assert len(lines) > 1 and overflowing(lines) == []
    assert "`gpuprobe check --help`" in lines[-1]


@pytest.mark.parametrize("command", ["help", *COMMANDS])
def test_help_fits_80_columns_and_breaks_no_word(command, capsys):
    main(["help", command] if command in COMMANDS else [command])

    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert [each for each in lines if re.search(r"\w-$", each) or each.count("`") % 2] == []


def test_with_no_command_it_shows_the_help_and_has_checked_nothing():
    done = gpuprobe()

    assert (done.returncode, done.stdout) == (2, gpuprobe("--help").stdout)
    assert "examples:\n  gpuprobe check" in done.stdout


def test_quiet_and_verbose_as_flags_and_settings(build, monkeypatch, capsys):
    site = "lib/python3.11/site-packages"
    build.write(f"{site}/package/__init__.py", "")
    build.library(f"{site}/package/libplugin.so", needs=[build.library("gone/libmpi.so")])
    monkeypatch.chdir(build.root)

    def check(*flags):
        assert main(["check", site, *flags]) == 0
        return capsys.readouterr().out.splitlines()

    assert check()[0] == "note: 1 unused file cannot be loaded (in package); see --verbose"
    assert check("-q")[0].startswith("PASS  no errors, 1 note")
    build.write("pyproject.toml", "[tool.gpuprobe]\nquiet = true\nverbose = false\n")
    assert len(check()) == 1
    assert "package/libplugin.so needs libmpi.so" in check("--verbose")[2]
