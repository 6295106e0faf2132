"""The readers of AMD's kernels, and the matching of targets, against clang's own tools."""

import re
import subprocess

import pytest

from gpuprobe.elf.file import read_elf
from gpuprobe.gpu.amd import targets
from gpuprobe.gpu.traits import Traits
from gpuprobe.model.rocm import Bundles
from tests.support import cuda, rocm
from tests.support.programs import require


def _traits(build, content):
    return Traits(read_elf(build.library("libk.so", cuda.section(content, name=".hip_fatbin"))))


def test_every_bundle_of_a_library_that_clang_built(build):
    sources = {
        "gfx1030 gfx90a:xnack-": {},
        "gfx11-generic gfx942:sramecc+:xnack+": {"version": 2},
        "gfx1201": {"version": 3},
    }
    objects = [
        rocm.compiled(build, f"k{at}", names, **form)
        for at, (names, form) in enumerate(sources.items())
    ]
    elf = read_elf(build.library("libk.so", flags=objects))
    listed = [rocm.listed_by_bundler(build, each) for each in rocm.bundles_of(elf)]

    assert listed == [set(names.split()) for names in sources]
    assert [set(each.targets) for each in Traits(elf).bundles] == listed


def test_bundles_of_every_form_are_counted(build):
    forms = [rocm.bundle("gfx942", *form) for form in ((1,), (2, 0), (3,), (None,), (1, 0))]

    assert _traits(build, rocm.in_pages("gfx950 amdgcnspirv", *forms)).bundles == (
        Bundles(("gfx942",), 5),
        Bundles(("gfx950", "amdgcnspirv"), 1),
    )


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (rocm.bundle("gfx942", 4), "newer than gpuprobe (version 4"),
        (rocm.bundle("gfx942", 3)[:-9], "cut short"),
        (rocm.bundle("gfx942")[:-1], "cut short"),
        (rocm.bundle("gfx942", 2).replace(b"\x28\xb5", b"xx"), "is damaged"),
        (rocm.PLAIN + b"\xff" * 20, "damaged list"),
        (rocm.in_pages("gfx942", b"not a bundle"), "is damaged"),
        (rocm.bundle("gfx942:novel+"), "does not know"),
    ],
    ids=range(7),
)
def test_a_damaged_or_newer_bundle_is_unread(build, content, why):
    traits = _traits(build, content)

    assert traits.bundles is None
    assert why in traits.unread


def test_features_match_as_in_clang_offload_bundler(build):
    ecc, xnack = ("", ":sramecc+", ":sramecc-"), ("", ":xnack+", ":xnack-")
    gpus = [*targets.modes("gfx90a"), "gfx942:sramecc+:xnack-"]
    for code in (f"gfx90a{first}{second}" for first in ecc for second in xnack):
        outputs = [build.root / f"out{at}" for at in range(len(gpus))]
        command = [require(rocm.BUNDLER), "--unbundle", "--type=o", "--allow-missing-bundles"]
        command.append(f"--input={build.write('bundle', rocm.bundle(code))}")
        for gpu, output in zip(gpus, outputs, strict=True):
            wanted = [f"--targets=hipv4-amdgcn-amd-amdhsa--{gpu}", f"--output={output}"]
            subprocess.run([*command, *wanted], check=True)

            assert targets.runs_on(code, gpu) == bool(output.stat().st_size), (code, gpu)


def test_the_table_has_the_processors_and_features_of_clang(build):
    known = targets.gpu_table()["processors"]
    source = build.write("empty.cl")
    command = [require(rocm.CLANG), "--target=amdgcn-amd-amdhsa", "-nogpulib"]
    listing = subprocess.run([*command, "-print-supported-cpus"], capture_output=True, text=True)
    names = set(re.findall(r"gfx[\w-]+", listing.stdout + listing.stderr))

    assert {name for name in names if not name.startswith("gfx6")} == {
        *known,
        *targets.gpu_table()["generic"],
    }
    for feature in ("sramecc", "xnack"):
        flags = ["-x", "hip", "-nogpuinc", "-nogpulib", "-c", "-###", source]
        having = {name for name in known if feature in targets.features_of(name)}
        having -= {"gfx1250", "gfx1251"}
        for name, valid in [(having, True), *(({each}, False) for each in ("gfx803", "gfx1100"))]:
            archs = [f"--offload-arch={each}:{feature}+" for each in name]
            done = subprocess.run([command[0], *flags, *archs], capture_output=True, text=True)
            assert ("invalid target ID" not in done.stderr) == valid, done.stderr


@pytest.mark.parametrize(
    ("code", "gpu", "runs"),
    [
        ("gfx11-generic", "gfx1151", True),
        ("gfx9-generic", "gfx906", True),
        ("gfx9-generic", "gfx90a", False),
        ("gfx9-4-generic:xnack+", "gfx950:xnack-", False),
        ("gfx1030", "gfx1031", False),
        ("amdgcnspirv", "gfx1201", True),
    ],
)
def test_generic_targets(code, gpu, runs):
    assert targets.runs_on(code, gpu) == runs
