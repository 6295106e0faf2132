"""Many hosts and many paths in one run; and nothing of this machine in a profile's verdict."""

import json
import os
import shutil
import sys
from collections import Counter

import pytest

import gpuprobe
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader.process import Process
from sample_libs import scenario
from tests.support.command import gpuprobe as command
from tests.support.emulator import emulate
from tests.support.findings import errors
from tests.support.fleet import SSE41, grave, profile
from tests.support.nix import Nix

DEFINES, USES = "int answer = 42;", "extern int answer; int get(void) { return answer; }"


def test_each_file_is_read_once_for_all_hosts_and_paths(build, tmp_path, monkeypatch):
    shared = build.library("shared/libshared.so", DEFINES)
    for name in "abc":
        build.library(f"{name}/lib{name}.so", USES + SSE41, needs=[shared], runpath=shared.parent)
    cpus = {"z": "k8", "y": "haswell", "x": "k8"}
    hosts = [profile(tmp_path, name, cpu=cpu) for name, cpu in cpus.items()]
    reads, read = Counter(), ElfFile.__init__
    monkeypatch.setattr(ElfFile, "__init__", lambda e, s: reads.update([s.path]) or read(e, s))

    report = gpuprobe.check([build.root / name for name in "abc"], hosts=hosts)

    assert {count for path, count in reads.items() if str(tmp_path) in path} == {1}
    assert report.hosts == ("z", "y", "x")
    assert [each.host for each in report.errors] == ["z", "x"] * 3


def test_hosts_that_load_alike_share_their_link_maps(build, tmp_path, monkeypatch):
    library = build.library("libplain.so")
    hosts = [profile(tmp_path, f"n{n}", driver=f"580.{n}", gpus=[f"sm_8{n}"]) for n in (0, 6, 9)]
    opened, open_ = [], Process.open
    monkeypatch.setattr(Process, "open", lambda p, n, **k: opened.append(n) or open_(p, n, **k))

    gpuprobe.check(library, hosts=hosts)
    assert opened == [str(library)]
    gpuprobe.check(library, hosts=[*hosts, profile(tmp_path, "old", driver="580.0", libc="2.17")])
    assert opened == [str(library)] * 3


def test_what_is_not_checked_names_its_hosts(build, tmp_path):
    hosts = [profile(tmp_path, "told", cpu="haswell"), profile(tmp_path, "silent")]

    report = gpuprobe.check(build.library("libplain.so"), hosts=hosts)

    assert [gap.hosts for gap in report.not_checked if gap.what == "the CPU level"] == [("silent",)]


def test_each_path_has_its_own_scope_and_verdict(build):
    good = build.library("good/lib/libdep.so", DEFINES)
    build.library("stale/lib/libdep.so")
    for name in ("good", "stale", "alone"):
        build.library(f"{name}/lib/libuser.so", USES, needs=[good], runpath="$ORIGIN")

    done = command("check", "good", "gone", "stale", "alone", "--format=json", cwd=build.root)

    report = json.loads(done.stdout)
    assert [each["verdict"] for each in report["paths"]] == ["pass", "unchecked", "fail", "fail"]
    found = {each["path"]: each["rule"] for each in report["findings"]}
    assert found == {"stale": "undefined-symbol", "alone": "missing-library"}
    assert done.returncode == 2


def test_this_machines_variables_and_libraries_change_nothing(build, tmp_path):
    dep = build.library("local/lib/libdep.so", DEFINES)
    build.write("local/lib/pkg/__init__.py")
    build.write("site/pkg/__init__.py", "from . import _C\n")
    build.extension("site/pkg/_C", USES, needs=[dep], flags=["-lm"])
    host = profile(tmp_path, "node", cpu="k8", driver=None, libraries={"libc.so.6": []})
    variables = dict.fromkeys(("LD_LIBRARY_PATH", "PYTHONPATH"), str(dep.parent))
    variables |= dict.fromkeys(("CUDA_HOME", "CONDA_PREFIX"), str(build.root / "local"))
    variables |= {"LD_PRELOAD": str(dep), "OPENBLAS_CORETYPE": "Haswell", "LD_BIND_NOW": "1"}

    words = ("check", build.root / "site", "--host", host, "--format=json")
    plain, amid = (json.loads(command(*words, variables=v).stdout) for v in ({}, variables))

    assert (amid["findings"], amid["not_checked"]) == (plain["findings"], plain["not_checked"])
    assert sorted(each["subject"] for each in plain["findings"]) == ["libdep.so", "libm.so.6"]


def test_a_venv_over_the_systems_python_runs_each_hosts_own(build, tmp_path):
    build.write("pyvenv.cfg", "home = /usr/bin\n")
    (build.root / "bin").mkdir()
    # Any program of this system stands for its Python: it needs this system's glibc.
    (build.root / "bin/python3").symlink_to("/usr/bin/env")
    build.extension(f"lib/python3.{sys.version_info.minor}/site-packages/mod")

    assert grave(gpuprobe.check(build.root, hosts=profile(tmp_path, "old", glibc="2.17"))) == []
    assert gpuprobe.requires(build.root).glibc.value == "2.2.5"


def test_a_wheel_in_a_sysroot_takes_the_images_libraries(build, tmp_path):
    dep = build.library("image/usr/lib/libdep.so.1", DEFINES, flags=["-nostdlib"])
    build.write("tree/pkg/__init__.py", "from . import _C\n")
    build.extension("tree/pkg/_C", USES, needs=[dep], flags=["-nostdlib"])
    wheel = tmp_path / "pkg.whl"
    os.rename(shutil.make_archive(tmp_path / "pkg", "zip", build.root / "tree"), wheel)

    assert errors(gpuprobe.check(wheel, sysroot=build.root / "image")) == []
    assert errors(gpuprobe.check(wheel)) == [("missing-library", "libdep.so.1")]


def test_nix_keeps_a_dependent_off_the_builder_that_cannot_run_it(build, tmp_path):
    needs, nix = tmp_path / "needs.nix", Nix(tmp_path / "nix")
    command("requires", build.library("libfast.so", SSE41), "--format=nix", "-o", needs)
    derivation = f"""derivation {{
        name = "dependent"; system = builtins.currentSystem;
        builder = "/bin/sh"; args = [ "-c" "echo > $out" ];
        inherit (import {needs}) requiredSystemFeatures;
    }}"""

    def built_on(cpu):
        settings = emulate(cpu, sys.executable, "-m", "gpuprobe", "host", "--format=nix").stdout
        listed = nix.run("nix-instantiate", "--eval", "--strict", "--json", "-E", settings).stdout
        option = ("--option", "system-features", " ".join(json.loads(listed)["system-features"]))
        return nix.run("nix-build", "--no-out-link", "-E", derivation, *option)

    refused, built = built_on("Opteron_G3"), built_on("Haswell")

    assert refused.returncode and "gccarch-x86-64-v2" in refused.stderr
    assert built.returncode == 0, built.stderr


@pytest.mark.parametrize(("kind", "errors"), [("broken", ["flavour-mismatch"]), ("healthy", [])])
def test_a_host_that_lists_no_libraries_lends_torch_none(build, kind, errors):
    """Nodes of a cluster list none."""
    scenario.read("cpu-torch-cuda-vision", kind).build(build.root / kind)

    report = gpuprobe.check(build.root / kind / "site", hosts=build.write("node.json", "{}"))

    assert [each.rule for each in report.errors] == errors
    assert not any("libc10" in each.what for each in report.not_checked)
