"""`gpuprobe imports` as a whole: each failure is told once, by its cause."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import gpuprobe
from gpuprobe.model.errors import InputError
from sample_libs import scenario
from tests.support.findings import errors, warnings
from tests.support.programs import require

COMMAND = [sys.executable, "-P", "-m", "gpuprobe", "imports"]
SSE41 = """
__attribute__((constructor)) void warm_up(void) { __asm__ volatile("pmulld %xmm1, %xmm0"); }
"""


@pytest.fixture(autouse=True)
def _on_the_path(build, monkeypatch, _clean_environment):
    monkeypatch.setenv("PYTHONPATH", str(build.root))


@pytest.fixture
def opteron(tmp_path):
    """An interpreter on a CPU without SSE4.1."""
    wrapper = tmp_path / "emulated"
    command = f"{require('qemu-x86_64')} -cpu Opteron_G3 {sys.executable}"
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"')
    wrapper.chmod(0o755)
    return str(wrapper)


@pytest.fixture
def stubs(build):
    """A toolkit's stubs, on a machine that has no driver."""
    if gpuprobe.probe_host().host.driver:
        pytest.skip("needs a machine without NVIDIA's driver")
    source = "int cuInit(unsigned flags) { return 34; }"
    return build.library("../stubs/libcuda.so", source, soname="libcuda.so.1")


def command(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)


def verdicts(report):
    return {each.module: each.verdict for each in report.imports}


def package(build, source="", init="from pkg import _C", **options):
    build.write("pkg/__init__.py", init)
    return build.extension("pkg/_C", source, **options)


def test_a_working_package_passes_with_its_time_and_memory(build):
    package(build)

    report = gpuprobe.check_imports("pkg", "json", "os.path")

    assert (report.verdict, report.findings) == ("pass", ())
    assert verdicts(report) == {"pkg": "pass", "json": "pass", "os.path": "pass"}
    assert all(each.seconds > 0 and each.peak_memory > 1 << 20 for each in report.imports)


def test_every_ending_is_reported_and_nothing_printed_reaches_stdout(build):
    endings = {
        "raises": ("raise ValueError('no good')", "ValueError: no good"),
        "aborts": ("import os; os.abort()", "SIGABRT"),
        "exits": ("import os; os._exit(0)", "status 0"),
        "hangs": ("import time; time.sleep(99)", "timed out after 2 s"),
        "reads": ("input()", "EOFError"),
    }
    for name, (source, _) in endings.items():
        build.write(f"{name}.py", f"print('{name} speaks')\n{source}")
    build.write("fine.py", "print('fine speaks')")

    done = command(*endings, "absent", "fine", "--timeout=2", "--format=json", input="a line\n")

    findings = {each["subject"]: each for each in json.loads(done.stdout)["findings"]}
    assert (done.returncode, done.stderr) == (1, "")
    assert findings.keys() == {*endings, "absent"}
    for name, (_, words) in endings.items():
        assert findings[name]["rule"] == "import-failed"
        assert words in findings[name]["message"]
        assert findings[name]["details"]["output"] == f"{name} speaks\n"
    assert "fine speaks" not in done.stdout


def test_the_text_shows_the_traceback_and_escapes_what_was_printed(build):
    build.write("mod.py", "print('\\x1b[2Jcleared')\nraise ValueError('no good')")

    text = command("mod").stdout

    assert 'mod.py", line 2, in <module>' in text
    assert "\\x1b[2Jcleared" in text
    assert "import mod: failed" in text


@pytest.mark.parametrize("name", ["hidden-symbol", "lost-rpath"])
def test_a_static_finding_stands_for_the_failure_that_it_explains(tmp_path, monkeypatch, name):
    twin = scenario.read(name, "broken")
    twin.build(tmp_path / name)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / name / "site"))
    module = twin.real.rstrip("'").rpartition(" ")[2]

    report = gpuprobe.check_imports(module)

    assert errors(report) == [(each["rule"], each["subject"]) for each in twin.findings]
    assert twin.says in report.errors[0].details["imports"][0]["traceback"]
    assert verdicts(report) == {module: "fail"}


def truncate(build):
    file = package(build, "char table[99999] = {1};")
    file.write_bytes(file.read_bytes()[:9000])


def outdate(build):
    source = "int call(void) { return 1; }"
    library = build.library("pkg/libv.so", source, versions="V2 { global: call; };")
    package(build, "int call(); int use() { return call(); }", needs=[library], runpath="$ORIGIN")
    build.library("pkg/libv.so", source, versions="V1 { global: call; };")


def spoil_dependency(build):
    package(build, needs=[build.library("pkg/libdep.so")], runpath="$ORIGIN")
    build.write("pkg/libdep.so", "version 1\n")


@pytest.mark.parametrize(
    ("damage", "rule"),
    [
        (truncate, "bad-elf"),
        (spoil_dependency, "bad-elf"),
        (outdate, "missing-version"),
        (lambda build: package(build, suffix=".cpython-36m-x86_64-linux-gnu.so"), "python-abi"),
        (lambda build: package(build, compiler="aarch64-linux-gnu-gcc"), "wrong-architecture"),
    ],
)
def test_each_refusal_of_the_loader_is_told_once(build, damage, rule):
    damage(build)
    build.write("user.py", "import pkg")

    report = gpuprobe.check_imports("pkg", "user")

    assert [each for each, _ in errors(report)] == [rule]
    assert verdicts(report) == {"pkg": "fail", "user": "fail"}


def test_a_failure_of_another_cause_is_not_taken_for_the_static_one(build):
    package(build, init="1 / 0\nfrom pkg import _C", needs=[build.library("../libgone.so")])

    assert errors(gpuprobe.check_imports("pkg")) == [
        ("import-failed", "pkg"),
        ("missing-library", "libgone.so"),
    ]


def test_a_warning_that_comes_true_is_an_error(build):
    init = "try:\n    from pkg import _C\nexcept ImportError:\n    eval('1 / 0')"
    package(build, init=init, needs=[build.library("../libgone.so")])
    assert warnings(gpuprobe.check(build.root)) == [("missing-library", "libgone.so")]

    report = gpuprobe.check_imports("pkg")

    assert (errors(report), warnings(report)) == ([("missing-library", "libgone.so")], [])


def test_ignoring_a_prediction_does_not_hide_the_real_failure(build):
    package(build, "int _Z4gonei(); void *use = _Z4gonei;")

    report = gpuprobe.check_imports("pkg", ignore=["undefined-symbol"])

    assert errors(report) == [("import-failed", "pkg")]
    assert "gone(int)" in report.errors[0].message
    both = gpuprobe.check_imports("pkg", ignore=["undefined-symbol", "import-failed:pkg"])
    assert (both.verdict, both.ignored) == ("pass", 2)


def test_a_baseline_accepts_static_and_real_failures(build, tmp_path):
    package(build, needs=[build.library("../libgone.so")])
    baseline = str(tmp_path / "baseline.json")

    gpuprobe.check_imports("pkg", "absent", write_baseline=baseline)
    report = gpuprobe.check_imports("pkg", "absent", "other", baseline=baseline)

    assert (errors(report), report.baselined) == ([("import-failed", "other")], 2)


def test_a_crash_at_exit_fails(build):
    package(build, "__attribute__((destructor)) void late(void) { *(volatile int *)0 = 1; }")

    (finding,) = gpuprobe.check_imports("pkg").errors

    assert finding.message.startswith("after importing pkg, Python was killed by SIGSEGV")


def test_sigill_names_the_library_and_the_instruction(build, opteron):
    library = build.library("pkg/libfast.so", SSE41)
    package(build, needs=[library], runpath="$ORIGIN")

    (finding,) = gpuprobe.check_imports("pkg", python=opteron).errors

    assert (finding.rule, finding.file) == ("import-failed", str(library))
    for words in ("SIGILL", "libfast.so", "pmulld", "SSE4.1"):
        assert words in finding.message
    assert finding.details["function"] == "warm_up"
    predicted = gpuprobe.check_imports("pkg", python=opteron, cpu="opteron_g3")
    assert [rule for rule, _ in errors(predicted)] == ["cpu-level"]


def test_a_trap_is_not_blamed_on_the_cpu(build):
    package(build, "__attribute__((constructor)) void stop(void) { __builtin_trap(); }")

    (finding,) = gpuprobe.check_imports("pkg").errors

    assert "ud2" in finding.message
    assert "CPU" not in finding.fix


@pytest.mark.parametrize("by_name", [False, True])
def test_the_absent_driver_alone_leaves_the_import_unchecked(build, stubs, by_name):
    if by_name:
        build.write("pkg.py", "import ctypes\nctypes.CDLL('libcuda.so.' + str(1))")
    else:
        package(build, "int cuInit(); void *use = cuInit;", needs=[stubs])

    report = gpuprobe.check_imports("pkg", "json")

    assert (report.verdict, verdicts(report)) == ("pass", {"pkg": "unchecked", "json": "pass"})
    assert "the real import of pkg" in [each.what for each in report.not_checked]
    assert gpuprobe.check_imports("pkg", driver="580.65.06").verdict == "pass"
    assert len(gpuprobe.check_imports("pkg", require_gpu=True).errors) == 1


def test_the_absent_driver_excuses_nothing_else(build, stubs):
    package(build, needs=[stubs, build.library("../libgone.so")])
    build.write("early.py", "1 / 0\nimport pkg")

    assert errors(gpuprobe.check_imports("pkg", "early")) == [
        ("import-failed", "early"),
        ("missing-library", "libgone.so"),
    ]


def test_stubs_stand_in_for_the_driver_and_for_nothing_else(build, stubs):
    needs = [stubs, build.library("pkg/libreal.so")]
    package(build, "int cuInit(); void *use = cuInit;", needs=needs, runpath="$ORIGIN")
    build.write("../stubs/libreal.so", "a stub that must stay unused")
    build.write("later.py", "import pkg\n1 / 0")

    report = gpuprobe.check_imports("pkg", "later", driver_stubs=stubs.parent)

    assert errors(report) == [("import-failed", "later")]
    assert verdicts(report) == {"pkg": "pass", "later": "fail"}
    assert sorted(os.listdir(stubs.parent)) == ["libcuda.so", "libreal.so"]
    assert "LD_LIBRARY_PATH" not in os.environ


def test_the_library_path_reaches_the_child(build, monkeypatch):
    library = build.library("../libs/libneeded.so")
    package(build, needs=[library])

    assert gpuprobe.check_imports("pkg", library_path=str(library.parent)).verdict == "pass"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent))
    assert verdicts(gpuprobe.check_imports("pkg", library_path="")) == {"pkg": "fail"}


def test_the_working_folder_is_not_on_the_path(tmp_path):
    (tmp_path / "local.py").touch()

    assert command("local", cwd=tmp_path).returncode == 1


def test_the_python_path_does_not_shadow_gpuprobes_dependencies(build):
    build.write("psutil.py", "OURS = False")
    build.write("mod.py", "from psutil import OURS")

    assert command("mod").returncode == 0


def test_the_child_is_python_3_7():
    import ast

    source = Path(gpuprobe.__file__).with_name("import_run").joinpath("child.py").read_text()
    tree = ast.parse(source, feature_version=(3, 7))

    imported = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert imported == ["__future__", "typing"]


def test_with_no_module_only_the_static_check_runs(build, tmp_path):
    empty = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", empty], check=True)
    python = str(empty / "bin/python")
    init = f"open({str(tmp_path / 'ran')!r}, 'w')\nfrom pkg import _C"

    assert gpuprobe.check_imports(python=python).verdict == "pass"
    package(build, init=init, needs=[build.library("../libgone.so")])
    report = gpuprobe.check_imports(python=python)

    assert (errors(report), report.imports) == ([("missing-library", "libgone.so")], ())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("words", "says"),
    [
        *((["json", name], "not a module name") for name in ("", "a b", "a.", ".a", "a/b", "os;1")),
        (["json", "--python", "/no/such/python"], "no such interpreter"),
        (["json", "--python", ""], "no such interpreter"),
        (["json", "--python", "/etc"], "not a program"),
        (["json", "--python", "true"], "not a working CPython"),
        *((["json", f"--timeout={each}"], "--timeout") for each in ("0", "-1", "nan", "inf", "x")),
        (["json", "--driver-stubs", "/no/such"], "no such folder"),
        (["json", "--driver-stubs", "/etc"], "no libcuda.so"),
        (["json", "--cpu", "nonsense"], "--cpu"),
    ],
)
def test_bad_input_exits_2_with_one_line(words, says):
    done = command(*words)

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert says in done.stderr


def test_an_interpreter_whose_loader_is_gone_is_bad_input(build):
    python = build.program("python", flags=["-Wl,-dynamic-linker,/no/such/ld.so"])

    with pytest.raises(InputError, match="its loader"):
        gpuprobe.check_imports("json", python=str(python))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ending_gpuprobe_ends_the_child(build, tmp_path, number):
    note = tmp_path / "pid"
    source = f"import os, time\nos.symlink(str(os.getpid()), {str(note)!r})\ntime.sleep(99)"
    build.write("slow.py", source)

    # Under a shell's `&`, SIGINT is inherited as ignored.
    with subprocess.Popen(
        [*COMMAND, "slow"], preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as running:
        while not note.is_symlink() and running.poll() is None:
            time.sleep(0.02)
        running.send_signal(number)

    assert running.returncode == 128 + number
    assert not psutil.pid_exists(int(os.readlink(note)))
