"""The build that is named for a driver, a GPU or a CPU. The rows here are the tests' own."""

import subprocess
import sys

import pytest

import gpuprobe
from gpuprobe.api import online
from gpuprobe.fitting import table
from gpuprobe.fitting.table import Build
from tests.support import cuda, rocm
from tests.support.fleet import AVX2, SSE41, profile

TAG = "cp38-abi3-manylinux_2_17_x86_64"
PYTHONS = range(8, 30)


def row(version, toolkit, code, install="torch", **fields):
    family = install.partition("[")[0].partition("-")[0]
    usual = {"python": PYTHONS, "glibc": "2.17", "verified": True, "toolkit": toolkit, "code": code}
    vendor = "amd" if "gfx" in code else "nvidia"
    return Build(family, version, vendor, "x86_64", install, **{**usual, **fields})


ROWS = (
    row("2.4", "7.2", "gfx942 gfx1030", index="rocm7.2"),
    row("14.0", "7.0", "gfx942", "cupy-rocm-7-0"),
    row("3.0", "13.0", "sm_90 sm_120", companions=["torchvision==1.0"]),
    row("2.5", "12.6", "sm_80 sm_90", python=[7]),
    row(
        "2.2", "12.6", "sm_80 sm_90", companions=["torchvision==0.2"], index="cu126", verified=False
    ),
    row("2.1", "12.4", "sm_80 sm_90", companions=["torchvision==0.1"]),
    row("0.9", "12", "sm_70 sm_80", "jax[cuda12]", cudnn="nvidia-cudnn-cu12>=9.8,<10"),
    row("14.0", "12", "sm_80", "cupy-cuda12x"),
)


@pytest.fixture(autouse=True)
def _rows(monkeypatch):
    monkeypatch.setattr(table, "_builds", lambda: ROWS)


def files(build, module, version, source):
    extension = build.extension(f"made/{version}/{module}/_C", source, suffix=".abi3.so")
    return {f"{module}/__init__.py": "from . import _C\n", f"{module}/_C.abi3.so": extension}


def publish(index, build, name, version, source, /, **options):
    members = files(build, name.replace("-", "_"), version, source)
    return index.add(name, version, members, tag=TAG, **options)


def install(build, site, name, version, source):
    members = files(build, name.replace("-", "_"), "installed", source)
    for path, content in members.items():
        build.write(site / path, content if isinstance(content, str) else content.read_bytes())
    build.distribution(name, version, members, site=site)


def environment(build, name, version, source):
    """A venv with one native package. Returns it and its site-packages."""
    venv = build.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    site = next(venv.glob("lib/*/site-packages"))
    install(build, site, name, version, source)
    return venv, site


def error_of(venv, **options):
    return gpuprobe.check(venv, **options).errors[0]


def apply(plan):
    subprocess.run(["sh", "-ec", "\n".join(step.shell for step in plan.steps)], check=True)


@pytest.fixture(autouse=True)
def _uv_on_path(monkeypatch):
    monkeypatch.setenv("PATH", sys.executable.rpartition("/")[0], prepend=":")


def test_the_newest_release_and_its_index_with_the_installed_companions(build):
    venv, site = environment(build, "torch", "3.0", cuda.section("sm_90"))
    build.distribution("torchvision", "1.0", site=site)
    error = error_of(venv, gpus="A100", driver="535")
    best, plain = error.actions[:2]
    assert best["packages"] == ["torch==2.2+cu126", "torchvision==0.2+cu126"]
    assert best["index"] == "https://download.pytorch.org/whl/cu126"
    assert "not verified" in best["text"]
    assert (plain["packages"], plain.get("index")) == (["torch==2.1", "torchvision==0.1"], None)
    assert "not verified" not in plain["text"]
    (step,) = gpuprobe.fix(venv, gpus="A100", driver="535").steps
    assert (step.shell, step.verified) == (best["shell"], False)
    build.distribution("plugin", "1.0", site=site, requires=["torch<2.2"])
    assert error_of(venv, gpus="A100").actions[0]["packages"][0] == "torch==2.1"


def test_a_framework_and_its_companions_are_one_finding(build):
    venv, site = environment(build, "torch", "3.0", cuda.section("sm_90"))
    for name in ("torchvision", "other"):
        install(build, site, name, "1.0", cuda.section("sm_90"))

    def left(*ignored):
        ignore = [f"gpu-unsupported:{name}/" for name in ignored]
        return gpuprobe.check(venv, gpus="A100", ignore=ignore).errors

    (merged,) = left("other")
    assert len(left()) == 2
    assert "the same holds for torchvision 1.0" in merged.message
    assert left("other", "torch") == left("other")
    assert not left("other", "torch", "torchvision")


def test_hosts_that_no_one_build_suits_are_split(build):
    venv, _ = environment(build, "torch", "3.0", cuda.section("sm_90 sm_120"))
    for name, gpu, driver in (("a", "A100", "535"), ("b", "sm_120", "580"), ("c", "K80", "470")):
        profile(build.root / "fleet", name, gpus=[gpu], driver=driver)
    fix = error_of(venv, hosts=build.root / "fleet").fix
    assert "suits every host, so split them: torch==3.0 for b; torch==2.2+cu126 from " in fix
    assert "/cu126 for a; none in gpuprobe's table for c; or " in fix
    assert "such a build" not in fix
    assert "table suits this host" in error_of(venv, gpus="K80").fix


@pytest.mark.parametrize(
    ("name", "gpu", "packages"),
    [
        ("jax-cuda13-pjrt", "V100", ["jax[cuda12]==0.9", "nvidia-cudnn-cu12<9.11"]),
        ("jax-cuda13-pjrt", "A100", ["jax[cuda12]==0.9"]),
        ("cupy-cuda13x", "A100", ["cupy-cuda12x==14.0"]),
    ],
)
def test_the_packages_of_another_toolkit_are_replaced(build, name, gpu, packages):
    venv, _ = environment(build, name, "1.0", cuda.section("sm_90"))
    action = error_of(venv, gpus=gpu).actions[0]
    assert action["packages"] == packages
    assert name in action["shell"].partition("uninstall")[2]


def test_a_cuda_build_on_amds_gpus_is_replaced_or_the_fleet_split(build):
    venv, _ = environment(build, "torch", "3.0", cuda.section("sm_90"))
    (step,) = gpuprobe.fix(venv, gpus="MI300X", require_gpu=True).steps
    assert step.shell.endswith("/whl/rocm7.2 torch==2.4+rocm7.2")
    profile(build.root / "fleet", "a", gpus=["MI300X"], driver=None)
    profile(build.root / "fleet", "n", gpus=["H100"], driver="580")
    fix = error_of(venv, hosts=build.root / "fleet", require_gpu=True).fix
    assert "/whl/rocm7.2 for a; torch==3.0 for n" in fix
    assert "rocm" not in error_of(venv, gpus="A100,MI300X").fix


def test_a_rocm_build_stays_one_unless_the_gpus_are_nvidias(build):
    venv, _ = environment(build, "torch", "2.0+rocm6.0", rocm.section("gfx1030"))
    for gpus, pin in (("MI300X", "2.4+rocm7.2"), ("H100,MI300X", "2.4+rocm7.2"), ("H100", "3.0")):
        error = error_of(venv, gpus=gpus, driver="580", require_gpu=True)
        assert error.actions[0]["packages"] == [f"torch=={pin}"]
    (step,) = gpuprobe.fix(venv, gpus="gfx1031").steps
    assert step.shell == "export HSA_OVERRIDE_GFX_VERSION=10.3.0"


def test_a_build_that_brings_no_rocm_says_so(build):
    venv, _ = environment(build, "cupy-cuda13x", "1.0", cuda.section("sm_90"))
    action = error_of(venv, gpus="MI300X", require_gpu=True).actions[0]
    assert action["packages"] == ["cupy-rocm-7-0==14.0"]
    assert "cupy-cuda13x" in action["shell"].partition("uninstall")[2]
    assert "needs ROCm 7.0 on the host" in action["text"]


def test_no_other_release_is_named_for_a_missing_device_package(build):
    source = rocm.section("gfx942") + rocm.reference("k", [".kpack/k_@GFXARCH@.kpack"])
    venv, _ = environment(build, "torch", "3.0+rocm10.0", source)
    assert error_of(venv, gpus="MI300X").fix.startswith("install its device package for gfx942")


@pytest.mark.parametrize("twin", [False, True])
def test_the_cudnn_of_another_cuda_is_not_left_half_overwritten(index, build, twin):
    venv, site = environment(build, "torch", "3.0", cuda.section("sm_90"))
    graph, engines = (f"nvidia/cudnn/lib/libcudnn_{each}.so.9" for each in ("graph", "engines"))
    new = build.library(site / graph, "int added(void) { return 0; }")
    whole, code = new.read_bytes(), "int added(void); int use(void) { return added(); }"
    build.library(site / engines, code, needs=[new], runpath="$ORIGIN")
    build.distribution("nvidia-cudnn-cu13", "9.24", [graph, engines], site=site)
    build.distribution("nvidia-cublas-cu13", "13.0", site=site)
    needed = ["nvidia-cudnn-cu13", "nvidia-cublas-cu13"]
    members = ["torch/__init__.py", "torch/_C.abi3.so"]
    build.distribution("torch", "3.0", members, site=site, requires=needed)
    old = build.library(f"old/{graph}")
    index.add("nvidia-cudnn-cu12", "9.10", {graph: old}, tag=TAG)
    if twin:
        subprocess.run(["uv", "pip", "install", "-p", venv, "nvidia-cudnn-cu12"], check=True)
        (site / graph).unlink()
        (site / graph).write_bytes(whole)
    publish(index, build, "torch", "2.1", cuda.section("sm_80"), requires=["nvidia-cudnn-cu12"])

    plan = gpuprobe.fix(venv, online=True, gpus="A100")

    assert [step.verified for step in plan.steps] == [True]
    assert "cublas" not in plan.steps[0].shell
    apply(plan)
    assert (site / graph).read_bytes() == old.read_bytes()
    assert not (site / engines).exists()
    assert not gpuprobe.check(venv, gpus="A100").errors


def test_a_list_is_told_what_to_ask_for(index, build):
    publish(index, build, "torch", "3.0", cuda.section("sm_90"))
    error = error_of(build.write("r.txt", "torch"), gpus="A100")
    assert f"ask for torch==2.2+cu126 from {index.url}/whl/cu126" in error.fix
    assert not any(each["shell"] for each in error.actions)


def test_online_verifies_a_build_from_the_makers_index(index, build, monkeypatch):
    venv, _ = environment(build, "torch", "3.0", cuda.section("sm_90"))
    index.add("helper", "1.0", index="whl/cu126")
    code = cuda.section("sm_80")
    publish(index, build, "torch", "2.2+cu126", code, index="whl/cu126", requires=["helper"])
    monkeypatch.setenv("GPUPROBE_PYTORCH_INDEX", index.url.replace("//", "//me:secret@") + "/whl")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    plan = gpuprobe.fix(venv, online=True, gpus="A100")
    assert [(s.action.requirements, s.verified) for s in plan.steps] == [
        (("torch==2.2+cu126",), True)
    ]
    assert "secret" not in repr(plan)
    apply(plan)
    assert not gpuprobe.check(venv, gpus="A100").errors


@pytest.mark.parametrize("on_index", ["sm_90", None])
def test_online_passes_over_a_row_that_is_wrong_or_absent(index, build, on_index):
    venv, _ = environment(build, "torch", "3.0", cuda.section("sm_90"))
    if on_index:
        publish(index, build, "torch", "2.2+cu126", cuda.section(on_index), index="whl/cu126")
    publish(index, build, "torch", "2.1", cuda.section("sm_80"))
    plan = gpuprobe.fix(venv, online=True, gpus="A100")
    assert [(s.action.requirements, s.verified) for s in plan.steps] == [(("torch==2.1",), True)]
    assert any("torch==2.2+cu126" in each.what for each in plan.not_checked) == (not on_index)


def test_without_a_network_the_step_stays_unverified_and_says_why(index, build):
    venv, _ = environment(build, "torch", "3.0", cuda.section("sm_90"))
    index.close()
    plan = gpuprobe.fix(venv, online=True, gpus="A100")
    assert [step.verified for step in plan.steps] == [False]
    assert any("Connection refused" in each.why for each in plan.not_checked)


def test_neighbours_are_tried_where_no_table_knows(index, build, monkeypatch):
    venv, site = environment(build, "fast", "2.0", AVX2)
    build.distribution("kept", "1.0", site=site)
    index.add("kept", "1.0")
    index.add("kept", "2.0")
    for version, source in (("3.0", AVX2), ("1.9", SSE41), ("1.8.1", ""), ("1.8.0", "")):
        publish(index, build, "fast", version, source, requires=["kept"])
    assert not gpuprobe.fix(venv, cpu="x86-64").steps
    assert not index.asked
    with monkeypatch.context() as limited:
        limited.setattr(online, "MOST_DOWNLOADS", 1)
        plan = gpuprobe.fix(venv, online=True, cpu="x86-64")
    assert (len(plan.steps), len(plan.remaining)) == (0, 1)
    assert "no other release is known to fix it" in plan.remaining[0].fix
    assert any("sets of wheels" in each.why for each in plan.not_checked)
    plan = gpuprobe.fix(venv, online=True, cpu="x86-64")
    assert [(s.action.requirements, s.verified) for s in plan.steps] == [(("fast==1.8.1",), True)]
    assert not any("kept-2.0" in each for each in index.asked)
    apply(plan)
    assert not gpuprobe.check(venv, cpu="x86-64").errors


def test_online_verifies_any_install_and_pins_what_it_tried(index, build):
    venv, site = environment(build, "app", "1.0", "")
    build.write(site / "app/__init__.py", "import helper\n")
    build.distribution("app", "1.0", ["app/__init__.py"], site=site, requires=["helper>=1"])
    index.add("helper", "1.5")
    plan = gpuprobe.fix(venv, online=True, imports="app")
    assert [(s.action.requirements, s.verified) for s in plan.steps] == [(("helper==1.5",), True)]
    apply(plan)
    subprocess.run([venv / "bin/python", "-c", "import app"], check=True)
