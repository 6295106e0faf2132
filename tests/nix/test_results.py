"""`check` on what the real nix-build leaves, held against running it."""

import re
import sys
from pathlib import Path

import pytest

import gpuprobe
from gpuprobe.model.errors import InputError
from tests.support.findings import errors
from tests.support.nix import SITE, install_site
from tests.support.oracles import import_error, run_error

SYSTEM = Path("/lib/x86_64-linux-gnu")
LOADER = "ld-linux-x86-64.so.2"
CALLS = "int work(void); int main(void) { return work(); }"
WORKS = "int work(void) { return 0; }"


@pytest.fixture
def store(nix, build):
    """Puts a folder of `build` into the store, under its own name."""

    def put(name, **attributes):
        return nix.build(name, f'cp -a {build.root / name} "$out"', **attributes)

    return put


@pytest.fixture
def glibc(build, store):
    """This machine's glibc, blind as Nix's is to the system's cache and folders."""
    loader = (SYSTEM / LOADER).read_bytes().replace(b"/etc/ld.so.cache\0", b"/nil/ld.so.cache\0")
    loader = re.sub(rb"/lib/(?=(x86_64-linux-gnu/)?\0)", b"/nil/", loader)
    build.write(f"glibc-2.40/lib/{LOADER}", loader).chmod(0o755)
    build.write("glibc-2.40/lib/libc.so.6", (SYSTEM / "libc.so.6").read_bytes())
    return store("glibc-2.40").out / "lib"


def nix_program(build, path, glibc, source=CALLS, *, needs, runpath=()):
    flags = [f"-Wl,-dynamic-linker,{glibc / LOADER}"]
    runpath = ":".join(map(str, (*runpath, glibc)))
    return build.program(path, source, needs=needs, runpath=runpath, flags=flags)


def collect(nix, built):
    """The test's programs were linked outside Nix, so it knows of no reference to keep."""
    path = built.out
    built.result.unlink()
    assert nix.run("nix-store", "--delete", path).returncode == 0


def test_a_store_glibc_does_not_find_the_hosts_libraries(build, store, glibc):
    source = "int main(void) { return 0; }"
    nix_program(build, "blind-1/bin/tool", glibc, source, needs=[SYSTEM / "libgcc_s.so.1"])
    nix_program(build, "whole-1/bin/tool", glibc, source, needs=[])
    blind, whole = store("blind-1"), store("whole-1")

    assert "libgcc_s.so.1" in run_error(blind.out / "bin/tool")
    assert errors(gpuprobe.check(blind.result)) == [("missing-library", "libgcc_s.so.1")]
    assert not run_error(whole.out / "bin/tool")
    assert gpuprobe.check(whole.result).findings == ()


def test_a_collected_library_is_named_as_such(nix, build, store):
    library = build.library("work-1.0/lib/libwork.so", WORKS)
    work = store("work-1.0")
    gone = work.out
    build.program("tool-1/bin/tool", CALLS, needs=[library], runpath=gone / "lib")
    tool = store("tool-1")
    assert gpuprobe.check(tool.result).findings == ()

    collect(nix, work)

    assert "libwork.so" in run_error(tool.out / "bin/tool")
    (finding,) = gpuprobe.check(tool.result).errors
    assert "collected" in finding.message
    assert gone.name in finding.message


def test_a_collected_loader_is_named_as_such(nix, build, store, glibc):
    nix_program(build, "tool-1/bin/tool", glibc, "int main(void) { return 0; }", needs=[])
    tool = store("tool-1")

    assert nix.run("nix-store", "--delete", "--ignore-liveness", glibc.parent).returncode == 0

    (finding,) = gpuprobe.check(tool.result).errors
    assert "collected" in finding.message


def test_a_collected_result_cannot_be_checked(nix, build, store):
    build.library("work-1.0/lib/libwork.so")
    work = store("work-1.0")
    nix.run("nix-store", "--delete", "--ignore-liveness", work.out)

    with pytest.raises(InputError, match="collected"):
        gpuprobe.check(work.result)


def test_split_outputs_are_checked_together(nix, build):
    library = build.library("libwork.so", needs=[build.library("libgone.so")])
    install = f'mkdir -p "$out/share" "$dev" "$lib/lib"; cp {library} "$lib/lib"; : >"$out/share/a"'

    built = nix.build("work-1.0", install, outputs=["out", "lib", "dev"])

    assert errors(gpuprobe.check(built.result)) == [("missing-library", "libgone.so")]


@pytest.fixture
def packages(nix, build):
    """`vision` finds libcore.so only because it imports `core`, an input of an input."""

    def make(init="import core\nfrom vision import _C", **attributes):
        library = build.library("core/core/libcore.so", WORKS)
        build.extension("core/core/_C", needs=[library], runpath="$ORIGIN")
        build.write("core/core/__init__.py", "from core import _C")
        build.extension("vision/vision/_C", "int work(); void *use = work;", needs=[library])
        build.write("vision/vision/__init__.py", init)
        core = nix.build("python3-core-1", install_site(build.root / "core")).out
        between = nix.build("python3-between-1", 'mkdir "$out"', propagated=[core]).out
        install = install_site(build.root / "vision")
        return core, nix.build("python3-vision-1", install, propagated=[between], **attributes)

    return make


@pytest.mark.parametrize("outputs", [["out"], ["out", "dev"]])
@pytest.mark.parametrize("imports_core", [True, False])
def test_propagated_inputs_say_where_to_look_and_preload_nothing(packages, imports_core, outputs):
    core, vision = packages("import core\n" * imports_core + "import vision._C", outputs=outputs)

    really = import_error(f"{vision.out / SITE}:{core / SITE}", "vision")

    assert bool(really) != imports_core
    assert errors(gpuprobe.check(vision.result)) == [("missing-library", "libcore.so")] * bool(
        really
    )


def test_a_collected_input_is_named_as_such(nix, packages):
    core, vision = packages()
    for file in sorted(core.rglob("*"), reverse=True):
        file.parent.chmod(0o755)
        file.rmdir() if file.is_dir() else file.unlink()
    core.rmdir()

    gaps = gpuprobe.check(vision.result).not_checked

    assert any(core.name in each.what and "collected" in each.why for each in gaps)


@pytest.mark.parametrize("sets_path", [True, False])
def test_a_wrapped_program_has_its_wrappers_library_path(nix, build, store, sets_path):
    library = build.library("work-1.0/lib/libwork.so", WORKS)
    program = build.program("tool", CALLS, needs=[library])
    folder = store("work-1.0").out / ("lib" if sets_path else "other")
    install = f"""
        mkdir -p "$out/bin"; cp {program} "$out/bin/.tool-wrapped"
        printf '%s\\n' '#! /bin/bash -e' "LD_LIBRARY_PATH='{folder}'"'$LD_LIBRARY_PATH' \\
            'export LD_LIBRARY_PATH' 'exec -a "$0" "'"$out"'/bin/.tool-wrapped" "$@"' \\
            >"$out/bin/tool"
        chmod +x "$out/bin/tool"
    """

    tool = nix.build("tool-1", install)

    assert bool(run_error(tool.out / "bin/tool")) != sets_path
    assert errors(gpuprobe.check(tool.result)) == [("missing-library", "libwork.so")] * (
        not sets_path
    )


@pytest.mark.parametrize("whole", [True, False])
def test_a_with_packages_tree_is_checked_through_its_links(nix, build, packages, whole):
    core, vision = packages()
    python = Path(sys._base_executable).resolve()
    wrapper = build.program(
        "python3",
        f"""#include <unistd.h>
        const char *comment = "makeCWrapper '{python}' --inherit-argv0";
        int main(int count, char **words) {{ return execv("{python}", words); }}""",
    )
    members = [vision.out / SITE / "vision", core / SITE / "core"]
    if not whole:
        build.write("core.py")
        members[1] = build.root / "core.py"
    install = f"""
        mkdir -p "$out/bin" "$out/{SITE}"; cp {wrapper} "$out/bin/python3"
        ln -s {" ".join(map(str, members))} "$out/{SITE}"
    """

    tree = nix.build("python3-3.11-env", install)

    really = import_error(tree.out / SITE, "vision", python=tree.out / "bin/python3")
    assert bool(really) != whole
    assert errors(gpuprobe.check(tree.result)) == [("missing-library", "libcore.so")] * (not whole)


def test_no_fix_for_a_store_path_names_a_copy_outside_the_store(build, store, monkeypatch):
    outside = build.library("toolkit/lib/libwork.so", WORKS)
    build.program("tool-1.0/bin/tool", CALLS, needs=[outside])
    monkeypatch.setenv("CUDA_HOME", str(build.root / "toolkit"))
    assert str(outside.parent) in gpuprobe.check(build.root / "tool-1.0").errors[0].fix

    (error,) = gpuprobe.check(store("tool-1.0").result).errors

    assert error.fix == "add the package that has libwork.so to buildInputs and rebuild"


def test_no_fix_patches_a_file_in_the_store(build, store):
    build.library("stack-1.0/lib/libstack.so", flags=["-Wl,-z,execstack"])
    host = build.write("host.json", '{"libc": "2.41"}')

    (finding,) = gpuprobe.check(store("stack-1.0").result, hosts=host).findings

    assert "in its postFixup, run patchelf --clear-execstack on it" in finding.fix


def test_a_program_in_the_store_is_not_sent_to_the_hosts_loader(build, store):
    build.program("tool-1.0/bin/tool", flags=[f"-Wl,-dynamic-linker,/absent/{LOADER}"])

    (error,) = gpuprobe.check(store("tool-1.0").result).errors

    assert error.fix == "add autoPatchelfHook to nativeBuildInputs and rebuild"
