"""The system's libraries, held against the real loader and readelf."""

import re
import subprocess

from gpuprobe.host.libraries import SystemLibraries
from gpuprobe.host.system import LocalSystem
from tests.support.machines import LIB, libcuda, system
from tests.support.programs import require


def test_version_nodes_equal_readelfs():
    libraries = SystemLibraries(LocalSystem({}))
    path = subprocess.check_output([require("g++"), "-print-file-name=libc.so.6"], text=True)
    listing = subprocess.check_output([require("readelf"), "-V", path.strip()], text=True)

    nodes = re.findall(r"Flags: none +Index: \d+ +Cnt: \d+ +Name: (\S+)", listing)

    assert "GLIBC_2.17" in nodes
    assert list(libraries.version_nodes()["libc.so.6"]) == nodes


def test_libcs_banner_gives_its_release():
    stated = subprocess.check_output([require("getconf"), "GNU_LIBC_VERSION"], text=True)

    libc = SystemLibraries(LocalSystem({})).libc()

    assert [libc.name, str(libc.version)] == stated.split()


def test_only_what_a_build_can_ask_for_and_get_is_listed(build):
    build.library(f"{LIB}/libc.so.6", versions="GLIBC_2.17 { global: *; };")
    build.library(f"{LIB}/libz.so.1.3", soname="libz.so.1")
    (build.root / LIB / "libz.so.1").symlink_to("libz.so.1.3")
    build.write(f"{LIB}/libm.so", "GROUP ( libm.so.6 )")
    build.library(f"{LIB}/libarm.so.1", compiler="aarch64-linux-gnu-gcc")
    build.library("opt/lib/libelsewhere.so.1")
    libcuda(build)

    assert SystemLibraries(system(build)).version_nodes() == {
        "libc.so.6": ("GLIBC_2.17",),
        "libz.so.1": (),
    }


def test_a_system_with_no_glibc_of_its_own_has_unknown_libraries(build):
    libraries = SystemLibraries(system(build))

    assert (libraries.version_nodes(), libraries.libc()) == (None, None)
