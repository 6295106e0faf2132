"""`host --check`: each rule on a broken machine, beside a healthy twin."""

import os
import re
import subprocess

import pytest

from gpuprobe.api.host import check_host, probe_host
from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.registry import Stage, run
from gpuprobe.host import programs
from gpuprobe.host.describe import describe
from gpuprobe.host.off_limits import OffLimits
from gpuprobe.model.errors import InputError
from tests.support import machines
from tests.support.findings import errors, warnings
from tests.support.machines import kernel_module, libcuda, nvml, pci_device, script, stub, toolkit
from tests.support.programs import require

_TOOL_VARIABLES = "CUDA_HOME CUDAHOSTCXX NVCC_CCBIN CXX CC NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS"


@pytest.fixture(autouse=True)
def _no_tools_named(monkeypatch):
    for name in _TOOL_VARIABLES.split():
        monkeypatch.delenv(name, raising=False)


def major(compiler):
    version = subprocess.check_output([require(compiler), "-dumpversion"], text=True)
    return int(version.partition(".")[0])


def judged(build, require_gpu=False, **variables):
    machine = describe(machines.system(build, PATH="", **variables), None, OffLimits())
    outcomes = run(Stage.MACHINE, machine, require_gpu)
    return [(each.severity, each.rule) for each in outcomes if isinstance(each, Diagnostic)]


def test_a_healthy_driver(build):
    kernel_module(build), libcuda(build), nvml(build)

    assert judged(build, require_gpu=True) == []


def test_a_kernel_module_from_before_the_upgrade(build):
    kernel_module(build, "570.26"), libcuda(build)

    assert judged(build) == [("error", "driver-mismatch")]


def test_nvml_alone_can_tell_of_a_mismatch(build):
    nvml(build, fault=("nvmlInitWithFlags", "return 18"))

    assert ("error", "driver-mismatch") in judged(build)


@pytest.mark.parametrize(
    ("accepts", "found"), [([535], []), ([570], [("error", "driver-mismatch")])]
)
def test_a_compat_library_must_accept_the_kernel_module(build, accepts, found):
    kernel_module(build, "535.216.03"), nvml(build, version="535.216.03")
    compat = libcuda(build, "usr/local/cuda/compat", "595.45.04", accepts=accepts)

    assert judged(build, LD_LIBRARY_PATH=compat) == found


def test_a_linux_driver_installed_inside_wsl(build):
    build.write("dev/dxg")
    windows = libcuda(build, "usr/lib/wsl/lib", "1.1")
    libcuda(build)

    assert judged(build) == [("error", "driver-mismatch")]
    assert judged(build, LD_LIBRARY_PATH=windows) == []


def test_a_stub_matters_only_where_it_comes_first(build):
    kernel_module(build)
    real, stubs = libcuda(build), stub(build, "innocent")

    assert judged(build, LD_LIBRARY_PATH=stubs) == [("error", "stub-driver")]
    assert judged(build, LD_LIBRARY_PATH=f"{real}:{stubs}") == []


def test_a_stub_under_the_linkers_name_is_a_warning(build):
    kernel_module(build), libcuda(build)

    found = judged(build, LD_LIBRARY_PATH=stub(build, "stubs", "libcuda.so"))

    assert found == [("warning", "stub-driver")]


def test_a_placeholder_for_the_driver(build):
    build.write(f"{machines.LIB}/libcuda.so.1")

    assert judged(build) == [("error", "bad-elf")]


@pytest.mark.parametrize(("holder", "severity"), [(None, "warning"), ("vfio-pci", "note")])
def test_a_gpu_with_no_driver_is_told_from_no_gpu(build, holder, severity):
    assert judged(build) == []
    assert judged(build, require_gpu=True) == [("error", "driver-missing")]

    pci_device(build, "0000:01:00.0", bound_to=holder)

    assert judged(build) == [(severity, "driver-missing")]


@pytest.mark.parametrize(
    ("folder", "found"),
    [
        ("usr/local/nvidia/lib64", [("warning", "driver-unreachable")]),
        ("run/opengl-driver/lib", []),
    ],
)
def test_a_driver_off_the_loaders_path_is_right_only_on_nixos(build, folder, found):
    kernel_module(build), libcuda(build, folder)

    assert judged(build) == found


def test_the_toolkits_header_sets_the_newest_gcc(build):
    gcc = major("gcc")

    assert errors(check_host(toolkit=toolkit(build, "a", "9.1", gcc=gcc))) == []
    assert errors(check_host(toolkit=toolkit(build, "b", "13.0", gcc=gcc - 1))) == [
        ("host-compiler", f"gcc {gcc}")
    ]


def test_without_a_header_the_table_does(build):
    (error,) = check_host(toolkit=toolkit(build, release="9.1")).errors

    assert "CUDA 9.1 takes gcc 6 at most" in error.message


def test_a_toolkit_newer_than_the_table_is_not_checked(build):
    report = check_host(toolkit=toolkit(build, release="99.0"))

    assert errors(report) == []
    assert "the host compiler" in [gap.what for gap in report.not_checked]


@pytest.mark.parametrize("first", range(4))
def test_variables_name_the_compiler_in_their_order(build, monkeypatch, first):
    names = ["CUDAHOSTCXX", "NVCC_CCBIN", "CXX", "CC"][first:]
    old = script(build, "old-g++", "echo '#define __GNUC__ 6'")
    for name in names:
        monkeypatch.setenv(name, str(old) if name == names[0] else "gcc")
    folder = toolkit(build, release="9.1")

    assert errors(check_host(toolkit=folder)) == []
    assert probe_host(folder).compiler.chosen_by == names[0]


def test_clang_is_known_behind_a_launcher_and_any_name(build, monkeypatch):
    launcher = script(build, "ccache", 'exec "$@"')
    (build.root / "g++").symlink_to(require("clang"))
    monkeypatch.setenv("CXX", f"{launcher} {build.root}/g++")

    report = check_host(toolkit=toolkit(build, release="10.2"))

    assert errors(report) == [("host-compiler", f"clang {major('clang')}")]


def test_a_gcc_beside_nvcc_comes_before_path(build):
    script(build, "cuda/bin/gcc", "echo 'gcc (GCC) 6.5.0'")

    assert errors(check_host(toolkit=toolkit(build, release="9.1"))) == []


def test_nvccs_flags_can_name_the_compiler_and_lift_the_limit(build, monkeypatch):
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", "-ccbin=clang -allow-unsupported-compiler")

    report = check_host(toolkit=toolkit(build, release="10.2"))

    assert (errors(report), warnings(report)) == (
        [],
        [("host-compiler", f"clang {major('clang')}")],
    )


def test_a_named_compiler_that_is_not_there(build, monkeypatch):
    monkeypatch.setenv("CUDAHOSTCXX", "g++-0")

    assert errors(check_host(toolkit=toolkit(build))) == [("host-compiler", "CUDAHOSTCXX")]


@pytest.mark.parametrize(
    ("nvcc", "cause"),
    [
        ("exit 127", "status 127"),
        ("echo 'release 12.4'; echo 'no version information' >&2", "standard error.*no version"),
        ("kill -SEGV $$", "crashes"),
        ("exec sleep 60", "no answer"),
        ("exec yes", "no answer"),
    ],
)
def test_a_broken_nvcc(build, monkeypatch, nvcc, cause):
    monkeypatch.setattr(programs, "SECONDS", 0.5 if cause == "no answer" else 10)

    report = check_host(toolkit=toolkit(build, nvcc=nvcc))

    (error,) = (each for each in report.errors if each.rule == "nvcc-broken")
    assert re.search(cause, error.message)


def test_the_toolkit_is_the_flags_then_cuda_homes_then_paths(build, monkeypatch):
    flag, home, path = (toolkit(build, name) for name in ("flag", "home", "path"))
    monkeypatch.setenv("PATH", f"{path}/bin:{os.environ['PATH']}")
    assert probe_host().toolkit.folder == str(path)

    monkeypatch.setenv("CUDA_HOME", str(home))
    assert probe_host().toolkit.folder == str(home)

    listed = [(each.folder, each.chosen_by) for each in probe_host(flag).toolkits[:3]]
    assert listed == [(str(flag), "--toolkit"), (str(home), ""), (str(path), "")]


def test_the_tools_of_a_build_under_check_are_not_run(build, monkeypatch):
    mark = build.root / "ran"
    folder = toolkit(build, nvcc=f"touch {mark}")
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_HOME", str(folder))
    monkeypatch.setenv("CXX", str(script(build, "cuda/bin/g++", f"touch {mark}")))

    probe_host(builds=[folder])

    assert not mark.exists()


def test_the_parts_that_a_split_toolkit_lacks_are_listed(build):
    folder = toolkit(build, gcc=99)
    build.write("cuda/targets/x86_64-linux/lib/libcudart.so.12")
    build.write("cuda/lib64/libcufft.so.11")

    lacks = probe_host(folder).toolkit.lacks

    assert "cuBLAS" in lacks and not {"nvcc", "cudart", "cuFFT"} & set(lacks)
    assert any("cuBLAS" in gap.what for gap in check_host(toolkit=folder).not_checked)


def test_a_wrong_toolkit_folder(build, monkeypatch):
    for folder, cause in ((build.root / "absent", "no such folder"), (build.root, "holds no part")):
        with pytest.raises(InputError, match=cause):
            check_host(toolkit=folder)
    monkeypatch.setenv("CUDA_HOME", str(build.root / "absent"))

    assert ("nvcc-broken", "CUDA_HOME") in warnings(check_host())
