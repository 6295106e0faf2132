"""Which library loads. The oracle takes each runtime's steps on an unpacked root, with the real
`ldconfig`, and runs the program there."""

import os
import random
import subprocess

import pytest

import gpuprobe
from gpuprobe.elf.cache import ElfCache
from gpuprobe.fs.local import RootedFS
from gpuprobe.loader.cache import read_cache
from gpuprobe.loader.rebuilt_cache import RebuiltCache
from gpuprobe.runtimes.ld_so_conf import listed_folders
from tests.runtimes.conftest import MULTIARCH
from tests.support import images
from tests.support.images import Link, layer
from tests.support.programs import require

HOST, LIB = "580.65.06", f"usr/lib/{MULTIARCH}"
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for chroot")


def ldconfig(root, *folders):
    subprocess.run([require("ldconfig"), "-r", root, *folders], check=True, capture_output=True)


def start(root, runtime, libcuda, path):
    """What /usr/bin/server prints; "" where it does not start."""
    folder = {"gke": "usr/local/nvidia/lib64", "apptainer": ".singularity.d/libs"}.get(runtime, LIB)
    images.unpack(root, layer(libcuda(folder, HOST)))
    if runtime in ("cdi", "legacy"):
        ldconfig(root, *([f"/{LIB}"] if runtime == "legacy" else []))
    path = [*path, f"/{folder}"] if runtime == "apptainer" else path
    command = [require("chroot"), root, "/usr/bin/server"]
    done = subprocess.run(command, env={"LD_LIBRARY_PATH": ":".join(path)}, capture_output=True)
    return done.stdout.decode().strip()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("runtime", ["cdi", "legacy", "gke", "apptainer"])
def test_the_libcuda_that_loads(base, libcuda, build, runtime, seed):
    draw, files = random.Random(f"{runtime}{seed}"), {}
    places = {"opt/a": "570.26", "opt/b": "575.57.08", LIB: draw.choice(["550.54.14", "590.44.01"])}
    for folder, version in places.items():
        files |= libcuda(folder, version) if draw.random() < 0.5 else {}
        if folder != LIB and draw.random() < 0.6:
            files[f"etc/ld.so.conf.d/{draw.choice('0cz')}{folder[-1]}.conf"] = f"/{folder}/ # it\n"
    path = draw.sample(["/opt/a", f"/{LIB}", "/usr/local/nvidia/lib64"], draw.randrange(3))
    root = images.unpack(build.root / "root", *base, layer(files))
    if draw.random() < 0.5:
        ldconfig(root)
    host = build.write("host.json", f'{{"driver": {{"version": "{HOST}", "folder": "/{LIB}"}}}}')

    report = gpuprobe.check(
        "/usr/bin/server", sysroot=root, runtime=runtime, hosts=host, library_path=":".join(path)
    )

    said = [each.details.get("version", "") for each in report.errors] or [HOST]
    assert said == [start(root, runtime, libcuda, path)]


def test_the_rebuilt_cache_is_ldconfigs(build):
    def library(path, soname):
        return {path: build.library(f"made/{path}", soname=soname)}

    files = {
        "etc/ld.so.conf": "# first\n/a/\ninclude /etc/conf/*.conf\n/absent\n/c=libc6\n",
        "etc/conf/2.conf": "/a\n/link\n",
        "etc/conf/10.conf": "  /b  # why\n",
        "etc/conf/.hidden.conf": "/unlisted\n",
        "link": Link("d"),
        **library("a/libtwo.so.1.9", "libtwo.so.1"),
        **library("a/libtwo.so.1.10", "libtwo.so.1"),
        "a/libtwo.so.1": Link("libtwo.so.1.9"),
        "a/libtwo.so": Link("libtwo.so.1"),
        **library("b/libtwo.so.1", "libtwo.so.1"),
        **library("b/libstub.so", "libstub.so.1"),
        **library("c/libold-2.3.so", "libold.so.2"),
        **library("d/libnameless.so.4", False),
        **library("d/libold.so.2", "libold.so.2"),
        **library("unlisted/libtwo.so.1", "libtwo.so.1"),
        **library("a/plugin.so", "plugin.so"),
        "a/libempty.so.1": "",
        "a/libdangling.so.1": Link("gone"),
    }
    before = RootedFS(str(images.unpack(build.root / "before", layer(files))))
    ldconfig(root := images.unpack(build.root / "after", layer(files)))
    after = RootedFS(str(root))
    folders = dict.fromkeys(each.path for each in listed_folders(before, {}))

    ours, real = (
        RebuiltCache(ElfCache(before), list(folders), lambda *_: None),
        read_cache(after, "/etc/ld.so.cache"),
    )

    assert len(list(real.names())) == 5
    for name in {*real.names(), *ours.names(), "plugin.so"}:
        assert [*map(before.real, ours.lookup(name))] == [*map(after.real, real.lookup(name))], name


def test_a_configuration_that_includes_itself(build):
    build.write("etc/ld.so.conf", "/a\ninclude /etc/*.conf ld.so.conf\n\0\n/b")

    assert [each.path for each in listed_folders(RootedFS(str(build.root)), {})] == ["/a", "/b"]
