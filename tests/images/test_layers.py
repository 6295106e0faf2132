"""Layers give the tree that umoci unpacks."""

import os
import random
import stat
import subprocess
import tarfile

import pytest

from gpuprobe.fs import tar
from gpuprobe.fs.base import MemoryBlob
from gpuprobe.fs.layers import LayerFS
from gpuprobe.fs.local import RootedFS
from gpuprobe.images.forms import source_of
from gpuprobe.images.opening import open_image
from gpuprobe.images.platforms import Choice, Platform
from gpuprobe.model.errors import InputError
from tests.support.images import FOLDER, Link, layer, oci_folder, squashfs
from tests.support.programs import require

STACKS = int(os.environ.get("GPUPROBE_STACKS", "25"))
NAMES = ("a", "b", "c", "d e", "é", "long" * 30)


def opened(path):
    return open_image(str(path), source_of(str(path)), Choice(Platform("linux", "amd64")))[1]


def applied(*layers):
    fs = LayerFS()
    for blob in map(MemoryBlob, layers):
        fs.add(tar.members(blob), blob)
    return fs


def tree(fs, folder="", first=None):
    """Each path's kind and content, and for a file the first path that is the same file."""
    found, first = {}, {} if first is None else first
    for name, is_folder in fs.listing(folder):
        status = fs.lstat(path := f"{folder}/{name}")
        if is_folder:
            found |= {path: "folder", **tree(fs, path, first)}
        elif stat.S_ISLNK(status.mode):
            found[path] = "link", fs.readlink(path)
        else:
            found[path] = status.mode, fs.read(path), first.setdefault(status.identity, path)
    return found


def random_stack(chance):
    """Layers that can be unpacked: nothing lies under a file, and each hard link has a target."""
    layers = []
    for _ in range(chance.randint(2, 5)):
        members, written = [], set()
        tar_format = chance.choice([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
        for _ in range(chance.randint(4, 25)):
            fs = applied(*layers, layer(members))
            now = tree(fs)
            folder = chance.choice(["", *(path for path in now if fs.is_dir(path))])
            folder += "/new" * (chance.random() < 0.1 and not fs.lexists(f"{folder}/new"))
            name, kind = chance.choice(NAMES), chance.random()
            real = f"{fs.real(folder or '/').rstrip('/')}/{name}"
            files = [p for p, each in now.items() if len(each) == 3 and not p.startswith(real)]
            if kind < 0.3:
                value = FOLDER
            elif kind < 0.55:
                value = chance.randbytes(chance.choice([0, 1, 511, 512, 700]))
            elif kind < 0.68:
                value = Link(chance.choice([*now, "../..", "a", "../b", "/"]))
            elif kind < 0.78 and files:
                value = Link(chance.choice(files)[1:], hard=True)
            else:
                name, value = f".wh.{name}" if kind < 0.93 else ".wh..wh..opq", b""
            if (key := os.path.dirname(real), name) not in written:
                written.add((key, name))
                members.append((chance.choice(["", "./"]) + f"{folder}/{name}"[1:], value))
        layers.append(layer(members, tar_format))
    return layers


@pytest.mark.parametrize("seed", range(STACKS))
def test_a_random_stack_is_what_umoci_unpacks(tmp_path, seed):
    chance = random.Random(seed)
    compression = chance.choice(["", "gzip"])
    image = oci_folder(tmp_path / "image", random_stack(chance), compression=compression)
    unpack = [require("umoci"), "raw", "unpack", "--rootless", "--image", image, tmp_path / "root"]
    subprocess.run(unpack, check=True)

    assert tree(opened(image)) == tree(RootedFS(tmp_path / "root"))


@pytest.mark.parametrize("flags", [("-comp", "lzo", "-noD"), ("-comp", "zstd"), ()])
def test_a_squashfs_is_the_folder_that_it_was_made_from(tmp_path, flags):
    odd = {'a b/"c\\': "1", "f\nline": "2", "#d": "", "e": "", "zeros": bytes(3 << 20)}
    links = {"same": Link("zeros", hard=True), "link": Link("/a b\\"), ".wh.e": "stays"}
    image = squashfs(tmp_path / "image.sqsh", [layer(odd | links)], flags)

    assert tree(opened(image)) == tree(RootedFS(f"{image}.root"))


def test_an_opaque_folder_in_place_of_a_link_spares_the_links_target():
    lower = layer({"usr/lib/one": "1", "lib": Link("usr/lib")})
    fs = applied(lower, layer({"lib": FOLDER, "lib/two": "2", "lib/.wh..wh..opq": ""}))

    assert (fs.names("/usr/lib"), fs.names("/lib")) == (["one"], ["two"])


def test_a_hard_link_keeps_its_content_when_the_target_is_replaced():
    fs = applied(layer({"a": "old"}), layer({"b": Link("a", hard=True)}), layer({"a": "new"}))

    assert (fs.read("/a"), fs.read("/b")) == (b"new", b"old")
    assert (fs.layer_of("/a"), fs.layer_of("/b")) == (3, 2)


def test_no_name_or_link_leads_out(tmp_path):
    (outside := tmp_path / "outside").write_text("the machine's")
    links = {"up": Link("../../.."), "there": Link(str(tmp_path)), "peek": Link(str(outside))}
    fs = applied(layer({**links, "../../one": "1", "/two": "2", "up/three": "3", "there/x": "4"}))

    assert [fs.read(each) for each in ("/one", "/two", "/three")] == [b"1", b"2", b"3"]
    assert fs.read(f"{tmp_path}/x") == b"4"
    assert not fs.exists("/peek")
    assert os.listdir(tmp_path) == ["outside"]
    with pytest.raises(InputError, match="hard link steal to no file"):
        applied(layer({"steal": Link(str(outside), hard=True)}))


def test_a_layer_may_end_with_its_last_files_last_byte():
    assert applied(layer({"a": "12345"}, tarfile.GNU_FORMAT)[:517]).read("/a") == b"12345"
    with pytest.raises(InputError, match="cut short at a"):
        applied(layer({"a": "12345"}, tarfile.GNU_FORMAT)[:516])


def test_a_long_name_in_ustars_prefix():
    name = "folder/" * 20 + "file"

    assert applied(layer({name: "1"}, tarfile.USTAR_FORMAT)).read(f"/{name}") == b"1"


@pytest.mark.parametrize("tar_format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_a_size_past_8_gib(tar_format):
    info = tarfile.TarInfo("weights")
    info.size = 9 << 30

    assert next(tar.members(MemoryBlob(info.tobuf(tar_format)))).size == 9 << 30


def test_a_bare_whiteout_is_refused():
    with pytest.raises(InputError, match="names no file"):
        applied(layer({"a/.wh.": ""}))
