"""gpuprobe's own process takes nothing from the build, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys
import sysconfig

import psutil
import pytest

import gpuprobe as package
from tests.support.command import gpuprobe
from tests.support.confined import confined

NEEDS_CXX = "int _ZN1a1fEi(int); int g(void) { return _ZN1a1fEi(1); }"


def marking(marker):
    """Source that adds a byte to `marker` each time that it is loaded."""
    return f"""#include <fcntl.h>
    #include <unistd.h>
    __attribute__((constructor)) static void mark(void) {{
        write(open("{marker}", O_WRONLY | O_CREAT | O_APPEND, 0644), "x", 1);
    }}"""


@pytest.mark.parametrize("name", ["libstdc++.so.6", "libffi.so.8"])
def test_the_builds_libraries_are_not_loaded(build, tmp_path, name):
    build.library("lib/libuser.so", NEEDS_CXX, flags=["-Wl,-z,now"])
    build.library(f"lib/{name}", marking(tmp_path / "ran"))

    done = gpuprobe("check", build.root, variables={"LD_LIBRARY_PATH": f"{build.root}/lib"})

    assert (done.returncode, "a::f(int)" in done.stdout) == (1, True), done.stderr
    assert not (tmp_path / "ran").exists()


def test_the_variables_stay_the_targets_and_reach_the_import(build):
    leaf = build.library("far/libleaf.so")
    build.extension("site/pkg/_C", needs=[leaf])
    build.write("site/pkg/__init__.py", "from . import _C")
    variables = {"LD_LIBRARY_PATH": str(leaf.parent), "PYTHONPATH": str(build.root / "site")}

    done = gpuprobe("imports", "pkg", "--format=json", variables=variables)

    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["findings"] == []


def test_a_preload_runs_in_the_first_start_alone(build, tmp_path):
    preload = build.library("libmark.so", marking(tmp_path / "ran"))

    done = gpuprobe("--version", variables={"LD_PRELOAD": str(preload)})

    assert done.stdout.startswith("gpuprobe ")
    assert (tmp_path / "ran").read_text() == "x"


@pytest.mark.parametrize("needed", ["libpython3.x.so", "libother.so"])
def test_a_python_that_needs_the_library_path_still_works(build, tmp_path, needed):
    """gpuprobe is on PYTHONPATH here, and must be found again."""
    variable = sysconfig.get_config_var
    if not variable("Py_ENABLE_SHARED"):
        pytest.skip("needs a Python with a shared library")
    library = build.library(f"modules/{needed}")
    source = (
        "int Py_BytesMain(int, char **); int main(int n, char **v) {return Py_BytesMain(n, v);}"
    )
    libpython = f"{variable('LIBDIR')}/{variable('INSTSONAME')}"
    python = build.program(
        "own/bin/python", source, needs=[library, libpython], runpath=variable("LIBDIR")
    )
    build.library("env/lib/libuser.so")
    folders = [os.path.dirname(package.__path__[0]), sysconfig.get_path("platlib")]
    variables = {
        "LD_LIBRARY_PATH": f"{library.parent}:{build.root}/env/lib",
        "PYTHONHOME": sys.base_prefix,
        "PYTHONPATH": ":".join(folders),
    }

    done = subprocess.run(
        [python, "-P", "-m", "gpuprobe", "check", build.root / "env"],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stdout[:4]) == (0, "PASS"), done.stdout + done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_workers(number):
    script = """if True:
        import os, sys, time
        import gpuprobe.cli, gpuprobe.cli.dispatch
        from gpuprobe.cpu import parallel
        def job(number):
            if number == 1:
                print(os.getpid(), flush=True)
            time.sleep(60)
        parallel._can_fork = lambda: True
        gpuprobe.cli.dispatch.dispatch = lambda _: list(parallel.run_jobs(2, job, processes=2))
        sys.exit(gpuprobe.cli.run())"""
    with subprocess.Popen(
        [sys.executable, "-P", "-c", script],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as run:
        worker = psutil.Process(int(run.stdout.readline()))
        run.send_signal(number)

        assert run.wait() == 128 + number
    assert not worker.is_running()


def test_a_link_into_a_closed_folder_is_not_called_a_link_to_nothing(build):
    leaf = build.library("closed/libleaf.so")
    build.library("env/lib/libtop.so", needs=[leaf], runpath="$ORIGIN")
    (build.root / "env/lib/libleaf.so").symlink_to(leaf)
    leaf.parent.chmod(0)

    (outcome,) = confined(["check", build.root / "env"])
    leaf.parent.chmod(0o755)

    assert outcome.status == 1
    assert "a link into a folder that may not be read" in " ".join(outcome.text.split())
    assert "to nothing" not in outcome.text


@pytest.mark.parametrize("name", ["some-stubs", "2to3", "pkg.a-b"])
def test_a_name_that_importlib_takes_is_a_module_name(build, name):
    build.write(f"{name.replace('.', '/')}/__init__.pyi")

    done = gpuprobe("imports", name, variables={"PYTHONPATH": str(build.root)})

    assert done.returncode == 0, done.stdout + done.stderr
