"""The section headers that `diff` reads with pyelftools."""

import random
import struct
import subprocess

import gpuprobe
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import read_elf
from gpuprobe.requirements.section_table import sections_by_name

TWO_SECTIONS = """
__attribute__((section(".one"))) const int one = %d;
__attribute__((section(".two"))) const int two = 2;
"""


def test_a_change_in_the_first_of_two_sections_of_one_name(build):
    for value in (0, 1):
        library = build.library(f"{value}/libtwo.so", TWO_SECTIONS % value)
        subprocess.run(["objcopy", "--rename-section", ".two=.one", library], check=True)

    (changed,) = gpuprobe.diff(build.root / "0", build.root / "1").files.changed
    assert changed.parts == (".one",)


def test_damaged_headers_are_read_or_refused(build):
    library = build.library("libone.so", flags=["-Wl,--hash-style=both"])
    sound, chance, read = library.read_bytes(), random.Random(0), 0
    words = range(read_elf(library).header.sections_at, len(sound), 4)

    for _ in range(150):
        content = bytearray(sound)
        for at in chance.sample(words, 6):
            struct.pack_into("I", content, at, chance.choice((0, 2, 3, 5, 11, 0x800, 2**32 - 1)))
        library.write_bytes(content)
        try:
            read += bool(sections_by_name(read_elf(library).source))
        except BadElfError as error:
            assert "damaged" in error.reason

    assert 0 < read < 150, "the damage must be neither always fatal nor always harmless"
