"""Real GPU code, made by NVIDIA's own tools from the `test` extra, and small CUDA builds."""

import hashlib
import json
import re
import subprocess
import sysconfig
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

import gpuprobe

TOOLKIT = Path(sysconfig.get_path("purelib"), "nvidia/cu13")
CUDART = TOOLKIT / "lib/libcudart.so.13"

KERNEL = """
#include <cuda_runtime.h>
__global__ void store(int *place) { *place = 42; }
extern "C" int launch(void) {
    int *place, value = 0;
    if (cudaError_t error = cudaMalloc(&place, 4)) return error;
    store<<<1, 1>>>(place);
    if (cudaError_t error = cudaGetLastError()) return error;
    if (cudaError_t error = cudaMemcpy(&value, place, 4, cudaMemcpyDefault)) return error;
    return value == 42 ? 0 : -1;
}
"""


def run(tool, *arguments):
    program = TOOLKIT / "bin" / tool
    if not program.exists():
        pytest.skip(f"needs the program {tool}, from the test extra")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0 or tool == "cuobjdump", done.stderr
    return done.stdout


def nvcc(*arguments):
    run("nvcc", "-Xcompiler=-fPIC", f"-L{TOOLKIT}/lib", *arguments)


def cuobjdump(library):
    """How many entries it lists for each architecture."""
    listing = run("cuobjdump", "--list-elf", "--list-ptx", library)
    found = re.findall(r"\.sm_(\w+)\.(cubin|ptx)$", listing, re.MULTILINE)
    return Counter(f"{'compute' if kind == 'ptx' else 'sm'}_{arch}" for arch, kind in found)


def as_cuobjdump_spells(counts):
    """It prints machine code for a family without its `f`."""
    names = Counter(counts).elements()
    return Counter(name.removesuffix("f") if name.startswith("sm") else name for name in names)


def as_cuobjdump_counts(containers):
    entries = (entry for each in containers for entry in each if entry.kind in (1, 2))
    return as_cuobjdump_spells(str(entry.arch) for entry in entries)


@cache
def container(targets, *, isa="9.0", kernel=True, compress=None):
    """One source file's fat binary, for targets such as "sm_80 sm_90a compute_90"."""
    flags = [f"--compress-mode={compress}", "--compress-all"] if compress else []
    with tempfile.TemporaryDirectory() as folder:
        for target in targets.split():
            kind, arch = target.split("_")
            ptx, version = Path(folder, f"{target}.ptx"), isa if kind == "compute" else "9.0"
            body = ".visible .entry nothing() { ret; }" if kernel else ""
            ptx.write_text(f".version {version}\n.target sm_{arch}\n.address_size 64\n{body}\n")
            if kind == "sm":
                run("ptxas", f"-arch={target}", ptx, "-o", f"{ptx}.cubin")
            image = (
                f"elf,sm={arch},file={ptx}.cubin" if kind == "sm" else f"ptx,sm={arch},file={ptx}"
            )
            flags.append(f"--image3=kind={image}")
        run("fatbinary", "-64", *flags, f"--create={folder}/out")
        return Path(folder, "out").read_bytes()


def section(*contents, name=".nv_fatbin"):
    """C source that puts containers, or the targets to make them for, into a section."""
    data = b"".join(container(each) if isinstance(each, str) else each for each in contents)
    escaped = "".join(f"\\{byte:o}" for byte in data)
    place = f'__attribute__((used, aligned(8), section("{name}")))'
    variable = re.sub(r"[^a-z]", "_", name)
    return f'{place} static const char code{variable}[{len(data)}] = "{escaped}";\n'


def runtime(build, version="12.4", folder="cuda", **options):
    """Stands for the libcudart of another release, named as a toolkit names it."""
    major = int(version.split(".")[0])
    soname = f"libcudart.so.{major if major > 11 else '11.0' if major == 11 else version}"
    file = build.library(f"{folder}/libcudart.so.{version}.99", soname=soname, **options)
    (link := file.with_name(soname)).symlink_to(file.name)
    return link


def package(build, *contents, name="pkg", cudart=CUDART, needs=(), source="", runpath=None):
    """A package in site/ that imports one extension, with these containers as its GPU code."""
    needs = [*filter(None, [cudart]), *needs]
    folders = ":".join(str(each.parent) for each in needs) if runpath is None else runpath
    build.write(f"site/{name}/__init__.py", "from . import _C\n")
    source += section(*contents) if contents else ""
    return build.extension(f"site/{name}/_C", source, needs=needs, runpath=folders or None)


def returning(function, value):
    return f"long {function}(void) {{ return {value}; }}\n"


def judged(report, *rules):
    """The rule, severity and subject of each finding; with `rules`, of those alone."""
    found = [(each.rule, each.severity, each.subject) for each in report.findings]
    return [each for each in found if not rules or each[0] in rules]


def judged_both_ways(build, path, *rules, **options):
    """As `judged`, once the build and its saved requirements are seen to agree."""
    document = gpuprobe.requirements_document(gpuprobe.requires(path))
    saved = build.write("requirements.json", json.dumps(document))
    direct, replayed = (judged(gpuprobe.check(each, **options), *rules) for each in (path, saved))
    assert replayed == direct
    return direct


def unchecked(report):
    return "\n".join(f"{each.what}: {each.why}" for each in report.not_checked)


def profile(build, driver, gpus=("H100",)):
    """The `hosts` option for a machine with this driver: a version, or a profile's fields."""
    return [str(build.write("host.json", json.dumps({"driver": driver, "gpus": list(gpus)})))]


def store(name):
    """The folder of a store path, relative to the builder's root."""
    digest = hashlib.md5(name.encode()).hexdigest().replace("e", "z")
    return f"nix/store/{digest}-{name}"
