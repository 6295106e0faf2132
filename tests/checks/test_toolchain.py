"""`missing-toolchain`: the tools of packages that compile while they run."""

import sys
from dataclasses import replace

import pytest

import gpuprobe
from gpuprobe.api import check
from gpuprobe.model.host import Driver
from tests.support import cuda
from tests.support.fleet import profile

GPU = {"gpus": "H100", "driver": "580.65.06"}


@pytest.fixture
def site(build, monkeypatch):
    for name in ("CC", "CUDA_HOME", "CUDA_PATH", "XLA_FLAGS"):
        monkeypatch.delenv(name, raising=False)
    build.extension("site/other/_C")
    build.write("site/other/__init__.py")
    return build.root / "site"


def lacking(path, **options):
    return [each[1:] for each in cuda.judged(gpuprobe.check(path, **options), "missing-toolchain")]


def triton(build, site="site"):
    build.write(f"{site}/triton/__init__.py")
    build.write(f"{site}/triton/runtime/__init__.py")


def host(build, **fields):
    return profile(build.root, "node", gpus=["H100"], driver="580.65.06", **fields)


def test_it_is_a_warning_only_where_the_import_reaches_the_package(build, site, monkeypatch):
    triton(build)
    build.write("site/app/__init__.py", "import triton\n")
    assert lacking(site, **GPU) == []

    monkeypatch.setenv("CC", "no-such-cc")

    assert lacking(site, **GPU) == lacking(site, imports="other", **GPU) == [("note", "cc")]
    assert lacking(site, imports="app", **GPU) == [("warning", "cc")]
    assert lacking(site, hosts=profile(build.root, "cpu", gpus=[], compilers=[])) == []


def test_a_profile_is_judged_by_its_compilers_alone(build, site):
    triton(build)
    silent = gpuprobe.check(site, hosts=host(build))

    assert "what Triton compiles with (cc" in cuda.unchecked(silent)
    assert not cuda.judged(silent, "missing-toolchain")
    assert lacking(site, hosts=host(build, compilers=[])) == [("note", "cc")]
    assert lacking(site, hosts=host(build, compilers=["GCC 13.2"])) == []
    with pytest.raises(gpuprobe.GpuprobeError, match="gcc, clang or nvcc"):
        lacking(site, hosts=host(build, compilers=["gc"]))


def test_python_h_is_that_of_the_builds_interpreter(build):
    name = f"python3.{sys.version_info.minor}"
    build.program(f"env/bin/{name}")
    (build.root / f"env/lib/{name}/lib-dynload").mkdir(parents=True)
    triton(build, f"env/lib/{name}/site-packages")
    assert lacking(build.root / "env", **GPU) == [("note", "Python.h")]

    build.write(f"env/include/{name}/Python.h")

    assert lacking(build.root / "env", **GPU) == []


@pytest.mark.parametrize(("links", "needed"), [("cuda", True), ("libcuda.so.1", False)])
def test_libcuda_so_is_needed_where_triton_links_it(build, site, monkeypatch, links, needed):
    triton(build)
    build.write("site/triton/backends/nvidia/driver.py", f"libraries = ['{links}']\n")
    folder = build.library("driver/libcuda.so.1").parent
    (live,) = check.hosts_for(gpuprobe.Options.of(**GPU))
    hosts = (replace(live, driver=Driver(folder=str(folder))),)
    monkeypatch.setattr(check, "hosts_for", lambda *_: hosts)
    monkeypatch.setattr("gpuprobe.resolve.toolchains._LINKER_FOLDERS", ())
    assert lacking(site) == [("note", "libcuda.so")] * needed

    (folder / "libcuda.so").symlink_to("libcuda.so.1")

    assert lacking(site) == []


@pytest.mark.parametrize(("release", "fits"), [("12.1", True), ("11.8", False), (None, False)])
def test_deepspeed_needs_an_nvcc_of_torchs_major(build, site, monkeypatch, release, fits):
    build.write("site/deepspeed/ops/op_builder/builder.py")
    build.write("site/torch/version.py", "cuda = '12.8'\n")
    monkeypatch.setenv("CUDA_HOME", str(build.root / "toolkit"))
    if release:
        build.write("toolkit/bin/nvcc")
        build.write("toolkit/include/cuda.h", f"#define CUDA_VERSION {release.replace('.', '0')}0")
    node = host(build, compilers=[f"nvcc {release}"] if release else [])

    assert lacking(site, **GPU) == lacking(site, hosts=node) == ([] if fits else [("note", "nvcc")])


def test_xla_finds_its_tools_in_nvidias_wheel(build, site):
    build.write("site/jax_plugins/xla_cuda12/__init__.py")
    node = host(build, compilers=["gcc"])
    assert sorted(lacking(site, hosts=node)) == [("note", "libdevice"), ("note", "ptxas")]

    build.write("site/nvidia/cuda_nvcc/bin/ptxas")
    build.write("site/nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc")

    assert lacking(site, hosts=node) == []
