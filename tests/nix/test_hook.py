"""The setup hook, under the real nix-build."""

import subprocess
import sys

import pytest

import gpuprobe
from sample_libs import scenario
from tests.support import cuda
from tests.support.findings import errors
from tests.support.nix import GPUPROBE, SITE, install_site
from tests.support.programs import require

# Registers itself as nixpkgs' hook does.
STOCK = """
pythonImportsCheckPhase() { echo "the stock phase ran"; }
if [[ -z ${dontUsePythonImportsCheck-} ]]; then
    appendToVar preDistPhases pythonImportsCheckPhase
fi
"""
SSE41 = """
volatile int cell;
__attribute__((constructor)) static void start(void) { __asm__ volatile("pmulld %xmm0, %xmm0"); }
"""
structured = pytest.mark.parametrize("structured", [False, True], ids=["strings", "arrays"])


@pytest.fixture
def package(nix, build):
    """Builds `build`'s site folder as a package that has the hook."""

    def run(modules="pkg", install="", **attributes):
        attributes.setdefault("hooks", [nix.hook()])
        install = install_site(build.root / "site") + install
        return nix.build("python3-pkg-1.0", install, pythonImportsCheck=modules, **attributes)

    build.write("site/pkg/__init__.py")
    return run


def with_extension(build, source="", **options):
    build.write("site/pkg/__init__.py", "from pkg import _C")
    return build.extension("site/pkg/_C", source, **options)


def sample(nix, tmp_path, twin, **attributes):
    scenario.read("hidden-symbol", twin).build(tmp_path / twin)
    install = install_site(tmp_path / twin / "site")
    attributes.update(hooks=[nix.hook()], pythonImportsCheck=["torch"])
    return nix.build("python3-torch-1.4.0", install, **attributes)


def test_a_healthy_package_builds_and_its_result_passes(nix, tmp_path):
    built = sample(nix, tmp_path, "healthy")

    assert "import torch: ok" in built.log
    assert "importing" not in built.log  # a progress line, though the log is a terminal
    assert not list(built.out.rglob("__pycache__"))
    done = subprocess.run([GPUPROBE, "check", "result/"], cwd=built.result.parent)
    assert done.returncode == 0


def test_a_hidden_symbol_fails_the_build_before_the_tests(nix, tmp_path):
    built = sample(nix, tmp_path, "broken", installCheckPhase="true")

    assert not built.ok
    assert "torch::cuda::nccl::detail::throw_nccl_error(ncclResult_t)" in built.log
    assert built.phases == ["installPhase", "fixupPhase"]


def test_a_package_that_needs_the_driver_builds_without_one(package, build):
    if gpuprobe.probe_host().host.driver:
        pytest.skip("needs a machine without NVIDIA's driver")
    driver = build.library(
        "toolkit/libcuda.so", "int cuInit() { return 34; }", soname="libcuda.so.1"
    )
    source = "int cuInit(); int start(void) { return cuInit(); }"
    with_extension(build, source, needs=[driver], runpath="/run/opengl-driver/lib")

    built = package()
    assert built.ok, built.log
    assert "not checked: the real import of pkg" in built.log
    assert built.log.count("note[driver-missing]") == 1, built.log
    assert built.log.count("not checked: GPU architectures") == 1

    built = package(gpuprobeFlags=["--driver-stubs", driver.parent, "--timeout=60"])
    assert built.ok, built.log
    assert "import pkg: ok" in built.log


@structured
def test_flags_hold_a_package_to_an_older_cpu(package, build, structured):
    with_extension(build, SSE41)

    assert package(__structuredAttrs=structured).ok
    built = package(gpuprobeFlags=["--cpu", "x86-64"], __structuredAttrs=structured)
    assert not built.ok
    assert "error[cpu-level]" in built.log


@structured
@pytest.mark.parametrize("modules", [["pkg", "broken", "absent"], "pkg\n broken absent"])
def test_every_named_module_is_imported(package, build, modules, structured):
    build.write("site/broken.py", "raise ValueError('no good')")

    built = package(modules, __structuredAttrs=structured)

    assert not built.ok
    for line in ("import pkg: ok", "ValueError: no good", "import absent: failed"):
        assert line in built.log


@structured
@pytest.mark.parametrize("order", [1, -1], ids=["stock-first", "stock-last"])
def test_it_replaces_the_stock_phase_and_precedes_pytest(nix, package, order, structured):
    tests = nix.script("pytestCheckPhase() { :; }; appendToVar preDistPhases pytestCheckPhase")
    hooks = [*[nix.script(STOCK), nix.hook()][::order], tests, nix.hook()]

    built = package(hooks=hooks, __structuredAttrs=structured)

    assert built.ok, built.log
    assert built.phases[2:] == ["gpuprobeCheckPhase", "pytestCheckPhase"]
    assert built.log.count("Executing gpuprobeStaticPhase") == 1


def test_switched_off_it_leaves_the_stock_phase(nix, package):
    built = package("absent", hooks=[nix.hook(), nix.script(STOCK)], dontUseGpuprobeCheck=True)

    assert built.ok
    assert "the stock phase ran" in built.log
    assert "gpuprobe" not in built.log.replace(str(nix.folder), "")


def test_it_stays_on_where_the_stock_check_was_switched_off(package):
    assert "import absent: failed" in package("absent", dontUsePythonImportsCheck=True).log


@structured
@pytest.mark.parametrize("dont_fixup", [False, True])
def test_every_output_is_checked_with_no_module_named(package, build, structured, dont_fixup):
    gone = build.library("elsewhere/libgone.so")
    library = build.library("libtool.so", needs=[gone])
    install = 'mkdir -p "$lib/lib" "$dev/include" "$dist"; echo >"$dist/pkg.whl"; echo >"$doc"\n'
    attributes = {"outputs": ["out", "lib", "dev", "dist", "doc"], "dontFixup": dont_fixup}

    built = package([], install, __structuredAttrs=structured, **attributes)
    assert built.ok, built.log

    install += f'cp {library} "$lib/lib"'
    built = package([], install, __structuredAttrs=structured, **attributes)
    assert not built.ok
    assert "libgone.so" in built.log


@pytest.mark.parametrize("flags", [["--expect", "cuda", "--import", "pkg"], ["--expect=cuda"]])
def test_an_expectation_is_of_the_package_and_not_of_each_output(package, build, flags):
    build.write("site/plain.py")
    install = 'mkdir "$dist"; touch "$dist/pkg-1.0-py3-none-any.whl"'
    attributes = {"outputs": ["out", "dist"], "gpuprobeFlags": flags}

    with_extension(build, needs=[cuda.runtime(build)], runpath=str(build.root / "cuda"))
    built = package("plain", install, **attributes)
    assert built.ok, built.log

    with_extension(build)
    built = package("plain", install, **attributes)
    assert (built.ok, built.log.count("error[unexpected-build]")) == (False, 1)


@pytest.mark.parametrize(
    ("name", "magic"), [("helper.dll", b"MZ\x90\0"), ("mac/libhelper.so", b"\xcf\xfa\xed\xfe")]
)
def test_binaries_for_another_system_are_data(package, build, name, magic):
    build.write(f"site/pkg/{name}").write_bytes(magic + bytes(60))

    built = package()
    assert built.ok, built.log
    assert "holds only Mach-O or PE binaries" in built.log
    assert "import pkg: ok" in built.log
    assert not package(gpuprobeFlags=["--expect", "cuda"]).ok

    library = build.library("libtool.so", needs=[build.library("elsewhere/libgone.so")])
    built = package(install=f'mkdir -p "$lib/lib"; cp {library} "$lib/lib"', outputs=["lib", "out"])
    assert (built.ok, built.log.count("error[missing-library]")) == (False, 1)


def test_a_bad_flag_fails_a_package_with_no_native_code(package):
    assert not package([], gpuprobeFlags=["--cpu", "haswel"]).ok


def test_an_output_that_dev_propagates_is_reported_once(package, build):
    with_extension(build, needs=[build.library("elsewhere/libgone.so")])

    built = package(install='propagated=("$out")', outputs=["out", "dev"])

    assert built.log.count("error[missing-library]") == 1


def test_it_sees_runpaths_that_later_hooks_write(nix, package, build):
    require("patchelf")
    needed = build.library("elsewhere/libneeded.so")
    extension = with_extension(build, needs=[needed])
    late = nix.script(f"""
        mend() {{ patchelf --set-rpath {needed.parent} "$out/{SITE}/pkg/{extension.name}"; }}
        register() {{ postFixupHooks+=(mend); }}
        appendToVar prePhases register
    """)

    assert not package().ok
    assert package(hooks=[nix.hook(), late]).ok


def test_the_python_output_is_the_root_where_there_is_one(nix, build):
    build.write("site/pkg.py", "import os; assert os.getcwd() == os.environ['python']")
    install = install_site(build.root / "site", "python") + 'mkdir "$out"'

    built = nix.build(
        "pkg-1", install, hooks=[nix.hook()], outputs=["out", "python"], pythonImportsCheck="pkg"
    )

    assert built.ok, built.log
    assert "import pkg: ok" in built.log


def test_a_cross_build_is_checked_and_not_imported(nix, package, build):
    cross = {"compiler": "aarch64-linux-gnu-gcc", "flags": ["-nostdlib"]}
    python = build.program(
        f"python/bin/python3.{sys.version_info.minor}",
        "void _start(void) {} void *PyModuleDef_Init(void *module) { return module; }",
        compiler=cross["compiler"],
        flags=["-nostdlib", "-rdynamic", "-Wl,-dynamic-linker," + str(loader(build, cross))],
    )
    hooks = [nix.hook(python=python)]
    with_extension(build, suffix=".abi3.so", **cross)

    built = package(hooks=hooks)
    assert built.ok, built.log
    assert "the real import of pkg (this is a cross build)" in built.log

    with_extension(build, suffix=".abi3.so", needs=[build.library("libgone.so", **cross)], **cross)
    built = package(hooks=hooks)
    assert not built.ok
    assert "error[missing-library]" in built.log


def loader(build, cross):
    return build.library("glibc/lib/ld-linux-aarch64.so.1", **cross)


@pytest.mark.parametrize("flags", [["--min-cpu", "x86-64-v2"], "--min-cpu=x86-64-v2"])
def test_a_declared_floor_reaches_dependents(nix, package, build, flags):
    library = package(gpuprobeFlags=flags).out
    build.write("user/user.py", "import pkg")

    def dependent(cpu):
        return nix.build(
            "python3-user-1.0",
            install_site(build.root / "user"),
            hooks=[nix.hook()],
            propagated=[library],
            PYTHONPATH=library / SITE,
            pythonImportsCheck="user",
            gpuprobeFlags=["--cpu", cpu],
        )

    assert (library / "nix-support/gpuprobe-min-cpu").read_text() == "x86-64-v2\n"
    assert "error[cpu-level]" in dependent("x86-64").log
    report = gpuprobe.check(dependent("nehalem").result, cpu="x86-64")
    assert [rule for rule, _ in errors(report)] == ["cpu-level"]


def test_neither_side_sees_the_python_path_of_the_other(nix, package, build):
    for name in ("psutil", "re", "argparse", "sitecustomize"):
        spoils = "import sys\nif 'gpuprobe' in sys.orig_argv[1]: raise SystemExit('leaked in')"
        build.write(f"inputs/{name}.py", spoils)
    build.write("inputs/needed.py")
    build.write("own/only_for_gpuprobe.py")
    build.write(
        "site/pkg/__init__.py",
        "import importlib.util, os, needed\n"
        "assert not importlib.util.find_spec('only_for_gpuprobe')\n"
        "assert '/only-for-gpuprobe' not in os.environ['PATH']\n"
        "assert not [name for name in os.environ if name.startswith('GPUPROBE_TARGET')]",
    )
    wrapper = nix.script(
        f"#!/bin/sh\nPYTHONPATH=$PYTHONPATH:{build.root}/own "
        f'PATH=/only-for-gpuprobe:$PATH exec {GPUPROBE} "$@"'
    )
    python = nix.script(f'#!/bin/sh\nexec {sys._base_executable} "$@"')
    python = python.rename(python.with_name("python"))

    built = package(
        hooks=[nix.hook(gpuprobe=wrapper, python=python)],
        PYTHONPATH=build.root / "inputs",
        postPhases="after",
        after='echo "later: $PYTHONPATH"',
    )

    assert built.ok, built.log
    assert f"later: {built.out}/{SITE}:{build.root}/inputs\n" in built.log


@structured
@pytest.mark.parametrize("word", ["$(touch>MARK)", "`touch>MARK`", "a;touch>MARK", "*", "--help"])
def test_module_names_are_not_evaluated(package, tmp_path, word, structured):
    word = word.replace("MARK", str(tmp_path / "mark"))

    built = package([word], __structuredAttrs=structured)

    assert not built.ok
    assert f"{word!r} is not a module name" in built.log
    assert not (tmp_path / "mark").exists()


@structured
def test_flags_are_not_evaluated(nix, package, tmp_path, structured):
    recorder = nix.script('#!/bin/sh\nprintf "<%s>" "$@"; echo')
    flags = ["--ignore", "*", f"$(touch>{tmp_path}/mark)", "--timeout", "5", "a b"]

    log = package(
        hooks=[nix.hook(gpuprobe=recorder)], gpuprobeFlags=flags, __structuredAttrs=structured
    ).log

    common, last = f"<--ignore><*><{flags[2]}>", "<a b>" if structured else "<a><b>"
    assert f"<check><--python><{sys.executable}><--skip-unsupported>{common}{last}<-->" in log
    assert f"<imports><--python><{sys.executable}>{common}<--timeout><5>{last}<--><pkg>" in log
    assert not (tmp_path / "mark").exists()


@structured
def test_it_waits_for_the_packages_own_last_phases(nix, package, build, structured):
    leaf = build.library("deps/libleaf.so")
    module = with_extension(build, needs=[leaf]).name
    late = f'{require("patchelf")} --add-rpath {leaf.parent} "$out/{SITE}/pkg/{module}"'
    hooks = [nix.script(STOCK), nix.hook(), nix.hook()]
    options = {"postPhases": ["latePhase"], "hooks": hooks, "__structuredAttrs": structured}

    built = package(latePhase=late, **options)
    assert built.ok, built.log
    assert built.phases[2:] == ["gpuprobePathPhase", "latePhase", "gpuprobeCheckPhase"]
    assert "error[missing-library]" in package(latePhase="true", **options).log
