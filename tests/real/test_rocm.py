"""AMD's kernels in real packages, and the matching of targets against AMD's own matcher."""

import ctypes
import subprocess
import sys

import pytest

import gpuprobe
from gpuprobe.elf.file import read_elf
from gpuprobe.gpu.amd import targets
from gpuprobe.gpu.traits import Traits
from tests.support import rocm
from tests.support.environments import environment
from tests.support.programs import require

pytestmark = pytest.mark.real

# For each: the release, how many libraries have kernels, and the fewest and most targets of one.
PACKAGES = {
    "bitsandbytes==0.50.2": ("10.0", 6, 14, 25),
    "cupy-rocm-7-0==14.2.0": ("7.0", 3, 9, 9),
    "jax-rocm7-plugin==0.12.1": ("7", 4, 27, 27),
    "librocrand1": ("5", 1, 7, 7),
}


def _unpacked(package, folder):
    if "==" in package:
        flags = ["--no-deps", "--no-compile", "--ignore-requires-python"]
        flags += ["--python-version=3.12"] if package.startswith("jax") else []
        command = [sys.executable, "-m", "pip", "install", *flags, f"--target={folder}", package]
        subprocess.run(command, check=True)
    else:
        subprocess.run([require("apt-get"), "download", package], cwd=folder.parent, check=True)
        subprocess.run(["dpkg-deb", "-x", *folder.parent.glob("*.deb"), folder], check=True)
    return folder


@pytest.mark.parametrize("package", PACKAGES)
def test_the_targets_are_those_that_clang_offload_bundler_lists(build, package):
    folder = _unpacked(package, build.root / "site")
    files = (each for each in folder.rglob("*.so*") if not each.is_symlink())
    libraries = [elf for elf in map(read_elf, files) if ".hip_fatbin" in elf.sections]
    counts = []
    for elf in libraries:
        listed = [sorted(rocm.listed_by_bundler(build, each)) for each in rocm.bundles_of(elf)]
        read = [sorted(names) for names, number in Traits(elf).bundles for _ in range(number)]
        assert sorted(read) == sorted(listed), elf.path
        counts.append(len(listed[0]))
    path = folder if "==" in package else libraries[0].path
    release = gpuprobe.requires(path).rocm.value

    assert (release, len(libraries), min(counts), max(counts)) == PACKAGES[package]
    for gpu, expected in (("MI250", []), ("gfx802", ["gfx802"])):
        findings = gpuprobe.check(path, gpus=[gpu]).findings
        assert [each.subject for each in findings if each.rule == "gpu-unsupported"] == expected


class _Query(ctypes.Structure):
    _fields_ = (("isa", ctypes.c_char_p), ("size", ctypes.c_size_t), ("offset", ctypes.c_uint64))


def _comgr_finds(comgr, bundle, gpu):
    data, query = ctypes.c_uint64(), _Query(f"amdgcn-amd-amdhsa--{gpu}".encode())
    assert comgr.amd_comgr_create_data(0x10, ctypes.byref(data)) == 0  # A fat binary.
    assert comgr.amd_comgr_set_data(data, ctypes.c_size_t(len(bundle)), bundle) == 0
    assert comgr.amd_comgr_lookup_code_object(data, ctypes.byref(query), ctypes.c_size_t(1)) == 0
    comgr.amd_comgr_release_data(data)
    return query.size > 0


def test_matching_agrees_with_comgr(build):
    comgr = ctypes.CDLL(str(environment("hip") / "lib/libamd_comgr.so.2"))
    gpus = [mode for name in targets.gpu_table()["processors"] for mode in targets.modes(name)]
    lists = [
        "gfx803 gfx900:xnack- gfx906:sramecc+ gfx908:sramecc-:xnack+ gfx90a gfx1030",
        "gfx906:sramecc-:xnack- gfx90a:xnack+ gfx90a:xnack- gfx942:sramecc+ gfx1010:xnack+",
        "gfx90c gfx950:sramecc+:xnack- gfx1100 gfx1151 gfx1201",
    ]
    for at, names in enumerate(lists):
        elf = read_elf(build.library(f"lib{at}.so", flags=[rocm.compiled(build, f"k{at}", names)]))
        ((read, _),), (bundle,) = Traits(elf).bundles, rocm.bundles_of(elf)
        running = {gpu for gpu in gpus if any(targets.runs_on(code, gpu) for code in read)}

        assert running == {gpu for gpu in gpus if _comgr_finds(comgr, bundle, gpu)}
        assert len(running) >= len(read)
