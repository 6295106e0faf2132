"""What the build's loader finds in the driver's place: stubs, nothing, placeholders and copies."""

import json
import shutil

import pytest

from gpuprobe import check
from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.gpu import judge_cuda
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER as NIXOS
from gpuprobe.model.host import Driver, Host
from gpuprobe.model.options import Options
from gpuprobe.model.version import Version
from gpuprobe.resolve.gpu.facts import gather_cuda
from tests.support import cuda
from tests.support.cuda import judged, profile
from tests.support.oracles import run_error
from tests.support.resolving import resolved

STUB, UNREACHABLE, MISMATCH = "stub-driver", "driver-unreachable", "driver-mismatch"
LIBCUDA = "libcuda.so.1"
ON_NIXOS = {"version": "580.65.06", "folder": NIXOS}
STATIC_RUNTIME = """
void mkfifo(), shm_open(), shmget(), dlopen();
void start(void) { mkfifo(); shm_open(); shmget(); dlopen(); }
"""


def stub(build, folder="anywhere", name=LIBCUDA):
    source = "int cuInit(int flags) { return 34; }"
    return build.library(f"{folder}/{name}", source, flags=["-nostdlib"])


def real(build, version, folder="compat", accepts=None):
    source = "int cuInit(int flags) { return 100; }"
    if accepts:
        note = json.dumps({"CUDA version": "13.0", "driver": accepts}).encode().ljust(64, b"\0")
        head = b"\x13\0\0\0\x40\0\0\0\0\0\0\0NVIDIA Corporation\0\0"
        source += cuda.section(head + note, name=".note.cuda.fwd_compatibility")
    file = build.library(f"{folder}/libcuda.so.{version}", source, soname=LIBCUDA)
    (link := file.with_name(LIBCUDA)).symlink_to(file.name)
    return link


def found(path, **options):
    return judged(check(path, **options), STUB, UNREACHABLE, MISMATCH)


@pytest.mark.parametrize(("driver", "severity"), [("580", "error"), ("none", "warning")])
@pytest.mark.parametrize("name", [LIBCUDA, "libcuda-1b201d85.so.1"])
def test_a_stub_that_the_builds_runpath_puts_first(build, driver, severity, name):
    cuda.package(build, cudart=None, needs=[stub(build, name=name)])

    assert found(build.root / "site", driver=driver) == [(STUB, severity, name)]


@pytest.mark.parametrize(("driver", "severity"), [("580", "error"), ("none", "note")])
def test_a_stub_on_the_library_path_that_the_runtime_opens_by_name(build, driver, severity):
    cuda.package(build)
    folder = str(stub(build).parent)

    assert found(build.root / "site", driver=driver, library_path=folder) == [
        (STUB, severity, LIBCUDA)
    ]


def test_the_real_runtime_opens_the_driver_as_predicted(build):
    """It inherits RPATH, and not RUNPATH. The marker shows which file it opened."""
    marker = "void abort(void); __attribute__((constructor)) void mark(void) { abort(); }"
    source = "int cuInit(int flags) { return 34; }" + marker
    folder = build.library(f"anywhere/{LIBCUDA}", source, flags=["-O2"]).parent
    main = "int cudaFree(void *); int main(void) { cudaFree(0); return 0; }"
    for tag, opens in (("rpath", True), ("runpath", False)):
        path = {tag: f"{folder}:{cuda.CUDART.parent}"}
        program = build.program(f"bin/{tag}", main, needs=[cuda.CUDART], **path)

        assert bool(run_error(program)) == opens
        assert found(program, driver="580") == ([(STUB, "error", LIBCUDA)] if opens else [])


def test_a_stub_on_the_library_path_does_not_hide_the_builds_own(build):
    own = stub(build)
    cuda.package(build, cudart=None, needs=[own])

    report = check(
        build.root / "site", driver="none", library_path=str(stub(build, "tests").parent)
    )

    assert [(each.rule, each.file) for each in report.warnings] == [(STUB, str(own))]


def test_a_folder_called_stubs_with_a_real_driver_in_it(build):
    cuda.package(build, cudart=None, needs=[real(build, "580.65.06", "stubs")])

    assert found(build.root / "site", driver="580.65.06") == []


@pytest.mark.parametrize("driver", ["none", "580"])
def test_a_stub_behind_the_drivers_folder_is_never_reached(build, driver):
    library = stub(build)
    cuda.package(build, cudart=None, needs=[library], runpath=f"{NIXOS}:{library.parent}")

    assert found(build.root / "site", driver=driver) == []


def test_a_stub_that_only_a_test_program_loads_is_a_note(build):
    cuda.package(build, cudart=None)
    library = stub(build)
    build.program("site/pkg/tests/unit", needs=[library], runpath=library.parent)

    assert found(build.root / "site", driver="580") == [(STUB, "note", LIBCUDA)]


@pytest.mark.parametrize("by_name", [True, False])
def test_a_driver_in_a_folder_that_the_build_does_not_search(build, by_name):
    for runpath, expected in ((None, [(UNREACHABLE, "error", LIBCUDA)]), (NIXOS, [])):
        if by_name:
            cuda.package(
                build, cudart=cuda.runtime(build, folder=f"{bool(runpath)}", runpath=runpath)
            )
        else:
            cuda.package(build, cudart=None, needs=[stub(build)], runpath=runpath or "")

        assert found(build.root / "site", hosts=profile(build, ON_NIXOS)) == expected


def test_the_extensions_runpath_does_not_serve_the_runtime(build):
    runtime = cuda.runtime(build)
    cuda.package(build, cudart=runtime, runpath=f"{NIXOS}:{runtime.parent}")
    hosts = profile(build, ON_NIXOS)

    (finding,) = check(build.root / "site", hosts=hosts).errors

    assert (finding.rule, finding.file) == (UNREACHABLE, str(runtime))
    assert found(build.root / "site", hosts=hosts, library_path=NIXOS) == []


def test_an_optional_module_is_served_by_a_driver_that_the_runtime_has_loaded(build):
    runtime = cuda.runtime(build, runpath=NIXOS)
    cuda.package(build, cudart=runtime)
    build.extension("site/pkg/_jit", needs=[runtime, stub(build)], runpath=runtime.parent)

    assert found(build.root / "site", hosts=profile(build, ON_NIXOS)) == [
        (UNREACHABLE, "warning", LIBCUDA)
    ]


@pytest.mark.parametrize("driver", ["none", "580"])
@pytest.mark.parametrize("runpath", [None, NIXOS])
def test_a_nix_output_without_the_drivers_folder_is_a_warning(build, driver, runpath):
    folder = cuda.store("cuda12.4-cuda_cudart-12.4.99")
    runtime = cuda.runtime(build, folder=f"{folder}/lib", runpath=runpath)
    output = cuda.store("app-1.0")
    build.library(f"{output}/lib/libapp.so", needs=[runtime], runpath=runtime.parent)
    shutil.copytree(build.root / output, build.root / "plain")

    expected = [] if runpath else [(UNREACHABLE, "warning", LIBCUDA)]
    assert found(build.root / output, driver=driver) == expected
    assert found(build.root / "plain", driver=driver) == []


@pytest.mark.parametrize(("driver", "severity"), [("580", "error"), ("none", "note")])
def test_an_empty_placeholder_ends_the_search(build, driver, severity):
    cuda.package(build)
    folder = build.write(f"image/{LIBCUDA}").parent

    report = check(build.root / "site", driver=driver, library_path=str(folder))

    assert judged(report, UNREACHABLE) == [(UNREACHABLE, severity, LIBCUDA)]
    assert any("which is empty" in each.message for each in report.findings)


@pytest.mark.parametrize(
    ("version", "accepts", "kernel", "gpu", "rules"),
    [
        ("580.65.06", [535, 580], "535.54.03", "H100", []),
        ("580.65.06", [535, 580], "550.54.14", "H100", [MISMATCH, "driver-too-old"]),
        ("580.65.06", [535, 580], "590.44.01", "H100", [MISMATCH]),
        ("580.65.06", [535, 580], "535.54.03", "RTX 4090", [MISMATCH]),
        ("580.65.06", None, "580.95.05", "H100", [MISMATCH]),
        ("580.65.06", None, "580", "H100", []),
    ],
)
def test_a_copy_ahead_of_the_hosts_driver(build, version, accepts, kernel, gpu, rules):
    cuda.package(build)
    folder = str(real(build, version, accepts=accepts).parent)

    report = check(build.root / "site", driver=kernel, gpus=[gpu], library_path=folder)

    assert [each.rule for each in report.errors] == rules


def test_a_linux_driver_inside_wsl(build):
    cuda.package(build)
    hosts = profile(build, {"cuda": "13.0", "folder": "/usr/lib/wsl/lib"})
    folder = str(real(build, "580.65.06").parent)

    assert found(build.root / "site", hosts=hosts) == []
    assert found(build.root / "site", hosts=hosts, library_path=folder) == [
        (MISMATCH, "error", LIBCUDA)
    ]


@pytest.mark.parametrize(("name", "rules"), [("libcuda.so", [UNREACHABLE]), (LIBCUDA, [])])
def test_a_name_that_this_machines_driver_lacks(build, name, rules):
    """WSL has libcuda.so.1, and not the name that the linker uses."""
    cuda.package(build, cudart=None, needs=[stub(build, name=name)], runpath="")
    folder = str(real(build, "580.65.06", "driver").parent)
    driver = Driver(Version("580.65.06"), folder=folder)
    host, options = Host(live=True, driver=driver, driver_known=True), Options()
    loading = resolved(build.root / "site", host)

    outcomes = judge_cuda(gather_cuda(loading), host, options)

    assert [each.rule for each in outcomes if isinstance(each, Diagnostic)] == rules


@pytest.mark.parametrize(("driver", "differs"), [("535.54.03", False), ("580.65.06", True)])
def test_a_wheel_that_took_its_builders_nvml_along(build, driver, differs):
    copy = build.library("site/pkg.libs/libnvidia-ml-1b201d85.so.535.54.03")
    cuda.package(build, cudart=None, needs=[copy])

    assert found(build.root / "site", driver=driver) == [(MISMATCH, "error", copy.name)] * differs


@pytest.mark.parametrize(
    ("host", "lost"),
    [("none", "libcudart.so.12"), ("580", "libkernels.so"), (ON_NIXOS, "libcudart.so.12")],
)
def test_a_lost_runtime_is_one_finding(build, host, lost):
    """cuBLAS has a runtime of its own, and counts on the shared one to have found the driver."""
    blas = build.library(f"{cuda.store('libcublas-12.4')}/lib/libcublas.so.12", STATIC_RUNTIME)
    runtime = cuda.runtime(build, folder=f"{cuda.store('cudart-12.4')}/lib", runpath=NIXOS)
    kernels = build.library(
        f"{cuda.store('kernels-1.0')}/lib/libkernels.so", needs=[runtime], runpath=runtime.parent
    )
    first = runtime if lost == runtime.name else kernels
    options = {"hosts": profile(build, host)} if host is ON_NIXOS else {"driver": host}

    def outcome(runpath):
        output = cuda.store("app-1.0")
        build.library(f"{output}/lib/libapp.so", needs=[first, blas], runpath=runpath)
        report = check(build.root / output, **options)
        return [(each.rule, each.subject) for each in (*report.errors, *report.warnings)]

    assert outcome(f"{first.parent}:{blas.parent}") == []
    # A profile that lists no libraries may have it.
    assert outcome(blas.parent) == ([] if host is ON_NIXOS else [("missing-library", lost)])


@pytest.mark.parametrize("host", ["none", ON_NIXOS])
def test_a_static_runtime_beside_a_lost_shared_one(build, host):
    runtime = cuda.runtime(build, folder=f"{cuda.store('cudart-12.4')}/lib", runpath=NIXOS)
    static = build.library(
        f"{cuda.store('static-1.0')}/lib/libstatic.so",
        f'{STATIC_RUNTIME} const char name[] = "/cudart.shm.";',
    )
    output = cuda.store("app-1.0")
    options = {"hosts": profile(build, host)} if host is ON_NIXOS else {"driver": host}

    for needs, reported in (([runtime, static], False), ([static], True)):
        build.library(f"{output}/lib/libapp.so", needs=needs, runpath=static.parent)

        assert bool(found(build.root / output, **options)) == reported
