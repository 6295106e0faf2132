"""Naming what is at an address."""

import pytest

from gpuprobe.cpu.locate import site_in_file

VPADDD = bytes.fromhex("c5fdfec0")
SOURCE = 'namespace dnnl { void wide(int) { __asm__("vpaddd %ymm0, %ymm0, %ymm0"); } }'


@pytest.mark.parametrize(
    ("flags", "function"),
    [
        (["-fvisibility=hidden"], "dnnl::wide(int)"),
        (["-s"], "dnnl::wide(int)"),
        (["-s", "-fvisibility=hidden"], "the function at 0x"),
        (["-fuse-ld=lld", "-fno-asynchronous-unwind-tables", "-fno-exceptions"], "dnnl::wide(int)"),
    ],
)
def test_the_instruction_its_function_and_its_feature(build, flags, function):
    file = build.library("libwide.so", SOURCE, cxx=True, flags=flags)
    site = site_in_file(str(file), file.read_bytes().index(VPADDD))

    assert site.function.startswith(function)
    assert (site.instruction, site.level) == ("vpaddd ymm0, ymm0, ymm0", "x86-64-v3")
    assert site.features == ("avx2",)


def test_what_cannot_be_told(build):
    assert site_in_file(str(build.library("libplain.so")), 1 << 40) is None
    assert site_in_file(str(build.write("text.so", "no ELF")), 0) is None
