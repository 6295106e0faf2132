"""Headers that the loader is stricter or more lenient about than they look."""

import struct

import pytest

from gpuprobe.elf.file import read_elf
from tests.support.loading import DEFINES, assert_fails, assert_loads


def _patch(file, at, data):
    content = bytearray(file.read_bytes())
    content[at : at + len(data)] = data
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("identity", "says"),
    [
        ([0, 1], "ABI version invalid"),
        ([3, 3], None),
        ([3, 4], "ABI version invalid"),
        ([0, 0, 1], "nonzero padding"),
    ],
)
def test_the_abi_version_and_padding(build, identity, says):
    top = build.library("libtop.so", DEFINES)
    _patch(top, 7, bytes(identity))

    assert_fails(top, ("bad-elf", "libtop.so"), says) if says else assert_loads(top)


def test_tables_past_the_end_of_a_segment_are_mapped_with_its_page(build):
    top = build.library("libtop.so", DEFINES, flags=["-Wl,-z,separate-code"])
    elf = read_elf(top)
    sizes = elf.header.segments_at + 56 * elf.segments.index(elf.loads[0]) + 32
    _patch(top, sizes, struct.pack("QQ", 64, 64))

    assert_loads(top)
