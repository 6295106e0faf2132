"""What each form of file system adds."""

import os
import random
import zipfile

import pytest

from gpuprobe.fs.local import LOCAL, RootedFS
from gpuprobe.fs.overlay import OverlayFS
from gpuprobe.fs.zip import ZipFS
from gpuprobe.model.errors import InputError

LARGE = {f"lib/{name}": random.Random(name).randbytes(300_000) for name in "abc"}


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def opened(path):
    return ZipFS(LOCAL.open(str(path)), "x.whl")


def test_nothing_leads_out_of_a_root(build):
    outside = build.write("secret", "outside")
    build.write("root/secret", "inside")
    for name, target in {"up": "../../secret", "top": "/secret", "away": outside}.items():
        (build.root / "root" / name).symlink_to(target)
    fs = RootedFS(str(build.root / "root"))

    assert [fs.read_text(p) for p in ("/up", "/top", "/../secret")] == ["inside"] * 3
    assert (fs.exists("/away"), fs.lexists("/away")) == (False, True)
    assert fs.on_disk("/secret") == str(build.root / "root/secret")


@pytest.mark.parametrize("fs", [LOCAL, RootedFS("/"), OverlayFS(LOCAL)])
def test_what_is_no_regular_file_is_not_read(tmp_path, fs):
    os.mkfifo(tmp_path / "pipe")

    for path in (f"{tmp_path}/pipe", str(tmp_path), f"{tmp_path}/a\0b", f"{tmp_path}/\ud800", ""):
        assert fs.read_bytes(path) is None
        assert not fs.is_file(path)
    assert fs.names(f"{tmp_path}/pipe") == fs.names(f"{tmp_path}/\ud800") == []
    assert fs.real(f"{tmp_path}/a\0b").endswith("a\0b")


def test_an_overlay_leaves_the_disk_alone(build):
    kept, gone = build.write("a/kept", "old"), build.write("a/gone", "old")
    fs = OverlayFS(LOCAL)
    fs.write(str(kept), b"new")
    fs.remove(str(gone))
    fs.link(f"{build.root}/b/c/link", str(kept))

    assert list(fs.files_under(str(build.root))) == [str(kept), f"{build.root}/b/c/link"]
    assert fs.read(f"{build.root}/b/c/link") == b"new"
    assert fs.identity(str(kept)) != LOCAL.identity(str(kept))
    assert [LOCAL.read(each) for each in LOCAL.files_under(str(build.root))] == [b"old", b"old"]


def test_a_removed_folder_that_is_made_again_is_empty(build):
    build.write("a/b/old")
    fs = OverlayFS(RootedFS(str(build.root)))
    fs.write("/a/b/edited", b"")
    fs.remove("/a")
    fs.write("/a/b/new", b"")

    assert list(fs.files_under("/")) == ["/a/b/new"]


def test_the_links_of_a_mount_lead_into_the_overlay(build):
    build.write("root/etc/name", "root's")
    build.write("app/file")
    (build.root / "app/link").symlink_to("/etc/name")
    fs = OverlayFS(RootedFS(str(build.root / "root")))
    fs.mount("/srv/app", LOCAL, str(build.root / "app"))

    assert fs.read_text("/srv/app/link") == fs.read_text("/srv/app/../../etc/name") == "root's"
    assert fs.on_disk("/srv/app/file") == str(build.root / "app/file")
    assert fs.on_disk("/etc/name") == str(build.root / "root/etc/name")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_members_are_read_at_any_offset_and_leave_no_file(tmp_path, monkeypatch, method):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    fs = opened(zipped(tmp_path / "x.whl", {**LARGE, "small": b"text"}, method))

    assert fs.listing("/") == [("lib", True), ("small", False)]
    assert fs.read("/lib/../small") == b"text"
    for name in reversed(LARGE):
        assert fs.open(f"/{name}").read(299_000, 5000) == LARGE[name][299_000:]
    assert list(scratch.iterdir()) == []
    fs.close()


def test_a_forked_child_reads_members_without_harm_to_its_parent(tmp_path):
    fs = opened(zipped(tmp_path / "x.whl", LARGE))
    first = fs.open("/lib/a")
    if (child := os.fork()) == 0:
        try:
            same = first.read(0, 1 << 20) == LARGE["lib/a"] and fs.read("/lib/b") == LARGE["lib/b"]
            os._exit(0 if same else 1)
        finally:
            os._exit(2)
    third = fs.open("/lib/c")

    assert os.waitpid(child, 0)[1] == 0
    assert third.read(0, 1 << 20) == LARGE["lib/c"]
    assert {name: fs.read(f"/{name}") for name in LARGE} == LARGE
    fs.close()


def test_a_damaged_member_is_never_taken_for_an_absent_one(tmp_path):
    path = zipped(tmp_path / "x.whl", {"member": b"right"}, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"right", b"wrong"))

    for read in (lambda fs: fs.read_bytes("/member"), ZipFS.verify):
        with pytest.raises(InputError, match="Bad CRC"):
            read(opened(path))


def test_a_member_is_whole_when_it_is_first_read_after_its_checksum(tmp_path):
    fs = opened(zipped(tmp_path / "x.whl", LARGE))
    fs.read("/lib/b")
    fs.verify()

    assert {name: fs.read(f"/{name}") for name in LARGE} == LARGE
    fs.close()
