"""`check` on saved requirements gives the findings that the build itself gets."""

import shlex
import sys
import zipfile
from contextlib import chdir
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

import gpuprobe
from sample_libs import scenario
from tests.support import cuda
from tests.support.findings import errors
from tests.support.fleet import AVX2, NEEDS_2_25, grave, profile, save
from tests.support.programs import require

OLD_LIBC = {"libc.so.6": ["GLIBC_2.2.5", "GLIBC_2.17"]}
USUAL = ("ld-linux-x86-64.so.2", "libc.so.6", "libgcc_s.so.1", "libm.so.6", "libstdc++.so.6")
HOSTS = {
    "bare": {},
    "opteron": {"cpu": "opteron_g3", "driver": None},
    "sandybridge": {"cpu": "sandybridge", "driver": "470.82.01", "gpus": ["V100"]},
    "hopper": {"cpu": "haswell", "glibc": "2.41", "driver": "580.65.06", "gpus": ["H100"]},
    "blackwell": {"cpu": "x86-64-v4", "driver": "570.26", "gpus": ["sm_120"]},
    "centos": {"glibc": "2.17", "libraries": OLD_LIBC},
    "arm": {"architecture": "aarch64"},
    "off-path": {"driver": {"version": "580.65.06", "folder": "/opt/nv", "cached": False}},
}
TWINS = [scenario.read(name, kind) for name in scenario.names() for kind in scenario.TWINS]


@pytest.fixture
def fleet(tmp_path):
    return [*(profile(tmp_path / "hosts", name, **each) for name, each in HOSTS.items()), "nixos"]


def causes(report):
    """Each host's errors and warnings. Of several on one subject, the gravest counts."""
    found = sorted((f.host, f.rule, f.subject, f.severity) for f in report.findings)
    gravest = {each[:3]: each for each in reversed(found) if each[3] != "note"}
    return sorted(gravest.values())


def both(path, saved, **options):
    return causes(gpuprobe.check(path, **options)), causes(gpuprobe.check(saved, **options))


@pytest.mark.parametrize("require_gpu", [False, True])
def test_a_cuda_package_on_every_kind_of_host(build, tmp_path, fleet, require_gpu):
    cudart = cuda.runtime(build, "12.4", "site/cuda")
    driver = build.library("link/libcuda.so.1")
    options = {"source": AVX2 + NEEDS_2_25, "needs": [driver], "runpath": "$ORIGIN/../cuda"}
    cuda.package(build, "sm_80 sm_90", cudart=cudart, **options)
    site, saved = build.root / "site", save(tmp_path / "needs.json", build.root / "site")

    of_build, of_saved = both(site, saved, hosts=fleet, require_gpu=require_gpu)

    assert of_saved == of_build
    assert {rule for _, rule, _, severity in of_saved if severity == "error"} >= {
        *("cpu-level", "driver-too-old", "driver-unreachable", "gpu-unsupported"),
        *("missing-version", "wrong-architecture"),
    }
    assert "hopper" not in {host for host, *_ in of_saved}


@pytest.mark.parametrize(
    "twin",
    [each for each in TWINS if not each.environment and each.gpuprobe.startswith("check ")],
    ids=lambda twin: f"{twin.name}-{twin.kind}",
)
def test_each_sample_has_the_same_findings_on_each_host(twin, tmp_path, fleet):
    for program in ("gcc", *twin.programs):
        require(program)
    twin.build(tmp_path / "sample")
    path = shlex.split(twin.gpuprobe)[1]
    usual = {name: [] for name in USUAL}
    listed = [
        profile(tmp_path / "listed", name, **{**each, "libraries": usual})
        for name, each in HOSTS.items()
        if name != "centos"
    ]
    # This machine's Python is no part of a sample for another architecture.
    python = None if "qemu-aarch64" in twin.programs else sys.executable
    with chdir(tmp_path / "sample"):
        saved = save(tmp_path / "needs.json", path, python=python)

        def on(**options):
            of_build = gpuprobe.check(path, python=python, **options)
            return set(causes(of_build)), set(causes(gpuprobe.check(saved, **options)))

        for of_build, of_saved in (on(), on(hosts=listed)):
            assert of_saved == of_build

        # A profile with no list of libraries is taken to have what the build's own files lack,
        # and on centos the interpreter fails before it opens anything. The saved file still
        # tells what a host with a list finds.
        hidden = {each[1:] for each in of_build}
        of_build, of_saved = on(hosts=fleet)
        assert of_saved >= of_build
        assert {each[1:] for each in of_saved - of_build} <= hidden


def test_this_machine_is_searched_for_outside_libraries(build, tmp_path):
    source, script = "int f(void) { return 1; }", "DEP_%d { global: f; };"
    new = build.library("new/libdep.so.1", source, versions=script % 2)
    old = build.library("old/libdep.so.1", source, versions=script % 1)
    user = build.library("app/libuser.so", "int f(void); int g(void) { return f(); }", needs=[new])
    saved = save(tmp_path / "needs.json", user)
    user.unlink()

    def check(folder):
        return errors(gpuprobe.check(saved, library_path=folder))

    assert check("") == [("missing-library", "libdep.so.1")]
    assert check(old.parent) == [("missing-version", "DEP_2")]
    assert check(new.parent) == []


def test_the_libraries_of_one_optional_part_are_one_finding(build, tmp_path):
    needs = [build.library(f"link/lib{name}.so.1") for name in ("second", "first")]
    build.write("site/pkg/__init__.py", GUARDED)
    build.extension("site/pkg/_C", needs=needs)
    site = build.root / "site"

    of_build, of_saved = both(site, save(tmp_path / "needs.json", site))

    assert of_saved == of_build == [("local", "missing-library", "libsecond.so.1", "warning")]


EXIT_32 = 'void _start(void) { __asm__("mov $1, %eax; xor %ebx, %ebx; int $0x80"); }'
BARE_32 = ["-m32", "-nostdlib"]


@pytest.mark.parametrize("linking", ["-static", "-static-pie"])
def test_a_static_32_bit_program_needs_no_loader(build, tmp_path, linking):
    tool = build.program("tool", EXIT_32, flags=[*BARE_32, linking])
    hosts = [profile(tmp_path, name, architecture=name) for name in ("x86_64", "aarch64")]
    saved = save(tmp_path / "needs.json", tool)

    assert both(tool, saved) == ([], [])
    assert (
        both(tool, saved, hosts=hosts)
        == ([("aarch64", "wrong-architecture", "i686", "error")],) * 2
    )


@pytest.mark.parametrize("loader", ["/lib/ld-linux.so.2", "/opt/old/ld-linux.so.2"])
@pytest.mark.parametrize("installed", [False, True])
def test_a_dynamic_32_bit_program_needs_its_loader(build, tmp_path, loader, installed):
    flags = [*BARE_32, "-pie", f"-Wl,--dynamic-linker={loader}"]
    tool = build.program("app/tool", EXIT_32, flags=flags)
    build.library(f"image{loader if installed else '/lib/libother.so'}", flags=BARE_32)
    host = profile(tmp_path, "node", architecture="x86_64")
    saved = save(tmp_path / "needs.json", tool)

    of_build, of_saved = both(tool, saved, hosts=host, sysroot=build.root / "image")

    assert of_saved == of_build
    assert of_saved == ([] if installed else [("node", "wrong-architecture", "i686", "error")])


def test_a_sysroot_is_searched_in_place_of_this_machine(build, tmp_path):
    dep = build.library("image/usr/lib/libdep.so.1", flags=["-nostdlib"])
    user = build.library("app/libuser.so", needs=[dep], flags=["-nostdlib"])
    saved = save(tmp_path / "needs.json", user)

    assert not gpuprobe.check(saved, sysroot=build.root / "image").errors
    assert errors(gpuprobe.check(saved)) == [("missing-library", "libdep.so.1")]


def test_an_executable_stack_fails_from_glibc_2_41(build, tmp_path):
    library = build.library("libjit.so", flags=["-Wl,-z,execstack"])
    hosts = [profile(tmp_path, name, glibc=name) for name in ("2.40", "2.41")]

    report = gpuprobe.check(save(tmp_path / "needs.json", library), hosts=hosts)

    assert grave(report) == [("2.41", "exec-stack", "error")]
    assert "this is 2.41" in report.errors[0].message


OWN_TAG, OLD_TAG = EXTENSION_SUFFIXES[0], ".cpython-38-x86_64-linux-gnu.so"
GUARDED = "try:\n    import pkg._C\nexcept ImportError:\n    pass\n"


@pytest.mark.parametrize(
    ("source", "suffixes", "severities"),
    [
        ("import pkg._C", [OLD_TAG], ["error"]),
        (GUARDED, [OLD_TAG], ["warning"]),
        ("import pkg._C", [OWN_TAG], []),
        ("import pkg._C", [OLD_TAG, OWN_TAG], []),
        ("import pkg._C", [OLD_TAG, ".abi3.so"], []),
        ("import pkg._C", [".abi3t.so"], ["error"] * (sys.version_info < (3, 15))),
    ],
    ids=["required", "optional", "own", "both", "abi3", "abi3t"],
)
def test_modules_saved_with_no_interpreter_are_held_against_one(
    build, tmp_path, source, suffixes, severities
):
    build.write("site/pkg/__init__.py", source)
    build.extension("site/pkg/_fits")
    for suffix in suffixes:
        build.extension("site/pkg/_C", suffix=suffix)
    site, host = build.root / "site", profile(tmp_path, "node", glibc="2.41")
    saved = save(tmp_path / "needs.json", site)

    for options in ({}, {"hosts": host}, {"python": sys.executable}):
        of_build, of_saved = both(site, saved, **options)
        assert of_saved == of_build
        assert [severity for _, rule, _, severity in of_saved if rule == "python-abi"] == severities


@pytest.mark.parametrize(("abi", "flag", "fits"), [("3", "", 1), ("3", "t", 0), ("3t", "t", 1)])
def test_a_saved_stable_abi_is_held_against_python_3_15(build, tmp_path, abi, flag, fits):
    api = "void PyModuleDef_Init(void) {} int main(void) {}"
    python = build.program(f"env/bin/python3.15{flag}", api, flags=["-rdynamic"])
    own = f".cpython-315{flag}-{OWN_TAG.split('-', 2)[2]}"
    build.extension(f"env/lib/python3.15{flag}/lib-dynload/math", suffix=own)
    build.write("site/pkg/__init__.py", "import pkg._C")
    build.extension("site/pkg/_C", suffix=f".abi{abi}.so")
    site = build.root / "site"

    of_build, of_saved = both(site, save(tmp_path / "needs.json", site), python=python)

    assert of_saved == of_build
    assert [rule for _, rule, _, _ in of_saved] == ([] if fits else ["python-abi"])


def test_a_saved_wheel_is_held_against_an_interpreter_too(build, tmp_path):
    wheel = tmp_path / "pkg-1-cp38-cp38-linux_x86_64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("pkg/__init__.py", "import pkg._C")
        archive.write(build.extension("_C"), f"pkg/_C{OLD_TAG}")

    of_build, of_saved = both(wheel, save(tmp_path / "needs.json", wheel))

    assert of_saved == of_build == [("local", "python-abi", OLD_TAG.split(".")[1], "error")]


def test_an_interpreter_that_comes_too_late_is_not_passed_over_in_silence(build, tmp_path):
    saved = save(tmp_path / "needs.json", build.extension("_C"), python=sys.executable)

    gaps = gpuprobe.check(saved, python=tmp_path / "not-here").not_checked

    assert "the build under --python" in [gap.what for gap in gaps]


def test_a_saved_symbol_without_its_name_is_refused(build, tmp_path):
    library = build.library("libtop.so", "extern int gone; int use(void) { return gone; }")
    saved = Path(save(tmp_path / "needs.json", library))
    saved.write_text(saved.read_text().replace('"mangled"', '"other"'))

    with pytest.raises(gpuprobe.InputError, match="lacks the key 'mangled'"):
        gpuprobe.check(saved)


def test_a_gpu_that_was_required_stays_required(build, tmp_path):
    saved = save(tmp_path / "needs.json", build.library("libplain.so"), require_gpu=True)

    assert errors(gpuprobe.check(saved, driver="none")) == [("driver-missing", "libcuda.so.1")]


def test_what_the_build_is_meant_to_be(build, tmp_path):
    saved = save(tmp_path / "needs.json", library := build.library("libplain.so"))

    for options in ({"expect": "cuda"}, {"min_cpu": "x86-64-v3", "cpu": "nehalem"}):
        of_build, of_saved = both(library, saved, **options)
        assert of_saved == of_build != []
    with pytest.raises(gpuprobe.InputError, match="--import takes the build"):
        gpuprobe.check(saved, imports="pkg")


def test_one_baseline_serves_the_build_and_its_saved_file(build, tmp_path):
    build.library("prefix/lib/libcore.so", "extern int gone; int one(void) { return gone; }")
    prefix, baseline = build.root / "prefix", str(tmp_path / "baseline.json")
    saved = save(tmp_path / "needs.json", prefix)

    for written, judged in ((prefix, saved), (saved, prefix)):
        assert gpuprobe.check(written, write_baseline=baseline).baselined == 1
        assert gpuprobe.check(judged, baseline=baseline).findings == ()


def test_a_declared_floor_holds_where_there_is_no_native_code(build, tmp_path):
    build.write("site/pure/__init__.py")
    saved = save(tmp_path / "needs.json", build.root / "site", min_cpu="x86-64-v3")
    hosts = [profile(tmp_path, cpu, cpu=cpu) for cpu in ("nehalem", "haswell")]

    assert grave(gpuprobe.check(saved, hosts=hosts)) == [("nehalem", "cpu-level", "error")]
