"""What every command shares: help, errors of one line, and streams that misbehave."""

import os
import signal
import subprocess
import sys

import pytest

from gpuprobe import __version__
from gpuprobe.cli import main
from gpuprobe.cli.dispatch import COMMANDS
from tests.support.command import COMMAND, gpuprobe, on_terminal, refusal


def test_version():
    assert gpuprobe("--version").stdout == f"gpuprobe {__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capsys):
    assert main(["--help"]) == 0
    assert f"\n  {command} " in capsys.readouterr().out
    assert main([command, "--help"]) == 0
    assert capsys.readouterr().out.startswith(f"usage: gpuprobe {command}")


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["chekc"], "did you mean check?"),
        (["check"], "PATH"),
        (["check", ".", "--stict"], "did you mean --strict?"),
        (["check", ".", "--format", "yaml"], "invalid choice"),
        (["check", ".", "--ignore", "bad-elves"], "unknown rule 'bad-elves'"),
        (["check", "no\nsuch\x1b[2J"], r"no\nsuch\x1b[2J"),
        (["explain", "missing-lib"], "did you mean missing-library?"),
    ],
)
def test_bad_arguments_exit_2_with_one_line(words, says):
    assert says in refusal(gpuprobe(*words))


def fail_with(monkeypatch, error):
    def run(arguments):
        raise error

    monkeypatch.setattr("gpuprobe.cli.explain.run", run)
    return main(["explain"])


def test_an_error_of_our_own_is_one_line_with_a_way_to_the_details(monkeypatch, capsys):
    monkeypatch.delenv("GPUPROBE_DEBUG", raising=False)
    assert fail_with(monkeypatch, ValueError("two\nlines")) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "internal error (ValueError" in line and "GPUPROBE_DEBUG=1" in line

    monkeypatch.setenv("GPUPROBE_DEBUG", "1")
    assert fail_with(monkeypatch, ValueError()) == 2
    assert "Traceback" in capsys.readouterr().err


def test_running_out_of_memory(monkeypatch, capsys):
    assert fail_with(monkeypatch, MemoryError()) == 2
    assert capsys.readouterr().err.startswith("gpuprobe: out of memory")


def test_ctrl_c():
    def as_in_the_foreground():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*COMMAND, "explain", "-"]
    with subprocess.Popen(command, preexec_fn=as_in_the_foreground, **pipes) as child:
        child.stdin.write(b"x" * (4 << 20))  # More than a pipe holds: it is at work by the end.
        child.send_signal(signal.SIGINT)

        assert (*child.communicate(timeout=60), child.returncode) == (b"", b"", 130)


@pytest.mark.parametrize(("path", "status"), [("good", 0), ("bad", 1), ("absent", 2)])
def test_a_closed_pipe_changes_no_verdict(project, path, status):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = gpuprobe("check", path, **{"stderr" if status == 2 else "stdout": pipe})

    assert (done.returncode, done.stderr or "") == (status, "")


def test_a_full_disk_is_no_pass(project):
    with open("/dev/full", "w") as full:
        assert "No space left" in refusal(gpuprobe("check", "good", stdout=full))


def test_colour_only_on_a_terminal_that_wants_it(project):
    command = [*COMMAND, "check", "bad"]

    assert "\x1b[1;31merror[missing-library]" in on_terminal(command, "stdout")
    assert "\x1b" not in on_terminal(command, "stdout", NO_COLOR="1")
    assert "\x1b" not in on_terminal(command, "stdout", TERM="dumb")
    assert "\x1b" not in on_terminal([*command, "--format=json"], "stdout")
    assert "\x1b" not in gpuprobe("check", "bad").stdout


def test_progress_only_on_a_terminal_and_as_text():
    code = (
        "from gpuprobe.cli.progress import progress_line\n"
        "with progress_line(after=0) as progress:\n"
        "    progress and progress('reading [bold]\\x1b[2J')"
    )
    command = [sys.executable, "-c", code]

    assert r"reading [bold]\x1b[2J" in on_terminal(command, "stderr")
    assert on_terminal(command, "stdout") == ""
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


def test_check_imports_only_what_it_uses(project):
    def imported(*flags):
        done = gpuprobe("check", "good", *flags, variables={"PYTHONPROFILEIMPORTTIME": "1"})
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    unused = {"rich", "difflib", "xml", "argparse", "json", "shutil", "subprocess", "tomllib"}
    unused |= {
        f"gpuprobe.{each}" for each in ("explanations", "model.problems", "formats", "report.table")
    }

    assert "gpuprobe.report.summary" in (plain := imported())
    assert not plain & unused
    assert "ctypes" not in imported("--cpu", "x86-64-v4")


@pytest.mark.parametrize("paths", [["good"], ["bad"], ["good", "bad", "absent"]])
def test_paths_alone_mean_what_they_do_to_the_parser(project, paths):
    def outcome(*words):
        done = gpuprobe("check", *words)
        return done.returncode, done.stdout.rpartition(",")[0], done.stderr

    assert outcome(*paths) == outcome("--", *paths)
