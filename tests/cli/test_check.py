import json
import os
import shutil

import pytest

from gpuprobe.report.formats import FORMATS
from tests.support.command import gpuprobe, refusal


def test_a_pass_and_a_failure(project):
    good, bad = gpuprobe("check", "good"), gpuprobe("check", "bad")

    assert (good.returncode, good.stderr, bad.returncode, bad.stderr) == (0, "", 1, "")
    assert good.stdout.splitlines()[-1].startswith("PASS  no errors")
    assert bad.stdout.startswith("error[missing-library] libtop.so\n")
    assert bad.stdout.splitlines()[-1].startswith("FAIL  1 error")


def test_a_package_with_no_native_code_passes_and_says_so(build):
    build.write("site/pure/__init__.py")

    done = gpuprobe("check", build.root / "site")

    assert done.returncode == 0 and "no native code" in done.stdout


def test_an_unsupported_path_is_skipped_only_on_request_and_is_listed(project, build):
    build.write("windows/helper.dll", b"MZ\x90\0" + bytes(60))

    done = gpuprobe("check", "--skip-unsupported", "windows", "good", "--format=json")

    document = json.loads(done.stdout)
    assert (done.returncode, [each["path"] for each in document["paths"]]) == (0, ["good"])
    assert document["not_checked"][-1]["why"].startswith("windows holds only Mach-O or PE")
    assert gpuprobe("check", "windows").returncode == 2
    assert gpuprobe("check", "--skip-unsupported", "windows/helper.dll").returncode == 0
    assert gpuprobe("check", "--skip-unsupported", "windows", "bad").returncode == 1


@pytest.mark.parametrize(
    "words",
    [["holds only Mach-O or PE"], ["windows", "--expect=cpu"], ["windows", "--write-baseline=b"]],
)
def test_skipping_hides_no_missing_path_and_no_unmet_request(project, build, words):
    build.write("windows/helper.dll", b"MZ\x90\0" + bytes(60))

    assert gpuprobe("check", "--skip-unsupported", *words).returncode == 2


def test_strict_fails_on_a_warning(project, build):
    build.write(
        "site/pkg/__init__.py", "try:\n    from . import _fast\nexcept ImportError:\n    pass"
    )
    build.extension("site/pkg/_fast", needs=[project / "good/libleaf.so"])

    assert gpuprobe("check", "site").returncode == 0
    assert gpuprobe("check", "site", "--strict").returncode == 1


def test_what_is_ignored_is_counted(project):
    done = gpuprobe("check", "bad", "--ignore", "missing-library:libtop.so")

    assert done.returncode == 0 and "1 ignored" in done.stdout


def test_a_baseline_survives_a_move_and_fails_on_what_is_new(project, build):
    assert gpuprobe("check", "bad", "--write-baseline", "known.json").returncode == 0
    shutil.move("bad", "rebuilt")

    assert "1 in the baseline" in gpuprobe("check", "rebuilt", "--baseline", "known.json").stdout

    build.library("rebuilt/libnew.so", needs=[build.library("elsewhere/libother.so")])
    done = gpuprobe("check", "rebuilt", "--baseline", "known.json", "--format", "json")
    assert [each["subject"] for each in json.loads(done.stdout)["findings"]] == ["libother.so"]


def test_an_unreadable_path_among_many_is_a_row_and_exit_2(project):
    done = gpuprobe("check", "good", "--format=markdown", "absent", "bad")

    rows = [line.split(" | ")[:2] for line in done.stdout.splitlines() if line.startswith("| `")]
    assert rows == [["| `good`", "PASS"], ["| `absent`", "**UNCHECKED**"], ["| `bad`", "**FAIL**"]]
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1


def test_the_matrix_marks_what_a_profile_leaves_out(project, build):
    build.write("arm.json", '{"architecture": "aarch64"}')
    build.write("new.json", '{"cpu": "haswell"}')
    build.write("vague.json", '{"architecture": "x86_64"}')
    if os.uname().machine != "x86_64":
        pytest.skip("needs an x86-64 compiler")

    done = gpuprobe("check", "good", "--host=arm.json", "--host=new.json", "--host=vague.json")

    rows = {line.split()[0]: line for line in done.stdout.splitlines() if line}
    assert "wrong-architecture" in rows["arm"] and rows["arm"].endswith("FAIL")
    assert "not checked" not in rows["new"] and rows["new"].endswith("PASS")
    assert "not checked" in rows["vague"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8:strict", "ascii:strict"])
def test_a_name_that_is_not_utf_8(project, format, encoding):
    os.rename("bad/libtop.so", b"bad/lib\xff\xc3\xa9\x1b[2J.so")

    done = gpuprobe("check", "bad", "--format", format, variables={"PYTHONIOENCODING": encoding})

    assert (done.returncode, done.stderr) == (1, "")
    assert r"\xff" in done.stdout and "\x1b" not in done.stdout


def test_output_goes_to_the_file_and_the_verdict_to_stderr(project):
    done = gpuprobe("check", "bad", "--format", "json", "--output", "report.json")

    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("FAIL  1 error")
    assert json.loads((project / "report.json").read_text())["verdict"] == "fail"


@pytest.mark.parametrize(
    ("output", "says"),
    [
        ("absent/report.txt", "does not exist"),
        ("good", "is a folder"),
        ("good/libtop.so", "will not replace a library"),
        ("host.json", "would replace a file of this run"),
        ("pipe", "cannot write it"),
    ],
)
def test_output_loses_nothing(project, build, output, says):
    build.write("host.json", '{"cpu": "haswell"}')
    os.mkfifo("pipe")
    before = {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}

    assert says in refusal(gpuprobe("check", "good", "--host", "host.json", "--output", output))
    assert before == {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}


def test_a_path_that_looks_like_a_flag(project):
    os.rename("bad", "--strict")

    assert gpuprobe("check", "--", "--strict").returncode == 1
