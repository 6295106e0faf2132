"""Text at a terminal's width, and how much of it is shown."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import AddRunpath, Manual, RunCommand
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.report import CheckedPath
from gpuprobe.report.formats import render
from gpuprobe.report.style import Style
from gpuprobe.report.table import Cell, Table, text_table
from gpuprobe.report.wrapping import cells, wrap
from tests.support.reports import SITE, finding, report

PROSE = "some words that fill most of a line, "
PATCH = AddRunpath("/a folder/lib, x.so", "/opt/cuda; lib")


def unused(package, count):
    files = [
        {"file": f"{SITE}/{package}/lib{n}.so", "problem": "needs libmpi.so"} for n in range(count)
    ]
    return finding(severity="note", file=files[0]["file"], details={"unused": files})


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text("ab-/,漢", min_size=1, max_size=30), min_size=1), st.integers(20, 80))
def test_no_word_is_lost_or_broken_and_only_a_long_word_overflows(words, width):
    lines = wrap(" ".join(words), width, width)

    assert " ".join(lines).split(" ") == words
    assert all(cells(line) <= width or cells(line.split(" ")[-1]) > width for line in lines)


def test_a_wide_character_takes_two_columns():
    assert wrap("漢字漢字 漢字漢字", 12, 12) == ["漢字漢字", "漢字漢字"]


@pytest.mark.parametrize(
    "command",
    [
        "`echo any words in backticks`",
        "/opt/venv/bin/python -m pip install --force-reinstall --no-deps 'numpy>=1.2,<2'",
        "uv pip install --python /opt/venv/bin/python 'a; b' && uv pip uninstall c",
        "(git lfs install && git lfs pull)",
        "gpuprobe imports --undecided --python /opt/venv/bin/python",
        PATCH.command(),
    ],
)
def test_a_command_in_running_text_stays_whole(command):
    lines = wrap(f"{PROSE}run {command}, or {PROSE}", 40, 40)

    assert any(command in line for line in lines)
    assert all(len(line) <= 40 for line in lines if command not in line)


def test_no_comma_sticks_to_a_saved_command():
    command = "patchelf --add-rpath '$ORIGIN/../nvidia/cublas/lib' _ext.so"

    assert wrap(f"run {command}, or rebuild", 40, 40) == ["run", command, "or rebuild"]
    assert wrap(f"{command}, or A=1", 40, 40, ["A=1"]) == [command, "or", "A=1"]


def test_a_huge_text_is_left_to_the_terminal():
    assert wrap("(python " * 2000, 40, 40) == ["(python " * 2000]


def test_the_command_of_a_fix_has_a_line_to_itself():
    echo = RunCommand(("echo", "a, b; c"), before="run ")
    fixes = [PATCH, echo, Manual(PROSE, separator="; ")]
    found = Diagnostic(Rule.BAD_ELF, Severity.ERROR, "", "x", "broken", fixes).finding()

    lines = render(report(found), width=60).splitlines()

    assert [line[10:] for line in lines[2:6]] == [
        PATCH.command(),
        "or run",
        echo.command(),
        PROSE.strip(),
    ]


def test_a_break_starts_no_workflow_command():
    text = render(report(finding(message="x" * 45 + " ::error::owned")), width=60)

    assert "owned" in text and not re.search(r"(?m)^\s*::", text)


def test_colour_takes_no_room():
    failing = report(finding(message=PROSE * 5), not_checked=(NotChecked(PROSE, PROSE * 2),))

    coloured = render(failing, width=60, colour=True)

    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == render(failing, width=60) != coloured
    assert max(map(len, render(failing, width=60).splitlines())) <= 60


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        (("a", "b"), ["name  text", "a     b"]),
        (("a", PROSE), ["name  text", "a     some words that fill most of a", "      line,"]),
        (("a", "p" * 35), ["name  text", "a", "    " + "p" * 35]),
        (("n" * 30, "two more words"), ["name  " + "n" * 30, "text  two more words"]),
        ((PROSE, "PASS"), [f"{'name':36}text", f"{PROSE[:30]:36}PASS", "line,"]),
    ],
)
def test_a_table_gives_way_to_the_width(row, shown):
    table = Table(("name", "text"), [list(map(Cell, row))])

    assert text_table(table, Style(width=40)).splitlines() == shown


def test_notes_on_unused_files_fold_into_one_line():
    healthy = report(unused("nvidia", 9), unused("torch", 1))

    assert render(healthy).splitlines() == [
        "note: 10 unused files cannot be loaded (in nvidia, torch); see --verbose",
        "PASS  no errors, 2 notes in 42 files, 0.3 s",
    ]
    assert render(healthy, verbosity="verbose").count(".so needs libmpi.so\n") == 10


@pytest.mark.parametrize("listed", [7, "text", [7], None])
def test_a_saved_note_with_other_details_is_shown_as_it_is(listed):
    note = finding(severity="note", message="as saved", details={"unused": listed})

    assert "as saved" in render(report(note))


@pytest.mark.parametrize("format", ["text", "markdown", "github"])
def test_quiet_leaves_errors_warnings_and_the_verdict(format):
    findings = [finding(severity=each, message=f"the-{each}") for each in Severity]
    paths = (CheckedPath("env", (SITE,), 42, "the-build"),)
    whole = report(*findings, paths=paths, not_checked=(NotChecked("the-gap", "why"),))

    def shown(verbosity):
        return set(re.findall(r"the-(\w+)", render(whole, format, verbosity=verbosity)))

    assert shown("normal") == {"error", "warning", "note", "build", "gap"}
    assert shown("quiet") == {"error", "warning"}
    assert "1 thing not checked" in render(whole, format, verbosity="quiet")


@pytest.mark.parametrize("format", ["json", "sarif", "junit"])
def test_formats_for_programs_are_always_whole(format):
    whole = report(unused("torch", 3), finding(message=PROSE * 5))

    assert render(whole, format, verbosity="quiet", width=40) == render(whole, format)


def test_an_unknown_verbosity_is_refused():
    with pytest.raises(InputError, match="quiet, normal, verbose"):
        render(report(), verbosity="loud")
