"""A damaged image ends in one line that names the part, and nothing of it leaves its tree."""

import gzip
import json
import os
import random
import resource
import tarfile

import pytest
import zstandard

import gpuprobe
from gpuprobe.cli import main
from gpuprobe.model import limits
from tests.support import command, images
from tests.support.images import OS_RELEASE, SITE, Layout, Link, digest, layer, python_layer

NOISE = random.Random(0).randbytes(40_000)
LAYERS = [layer({"etc/os-release": OS_RELEASE}), layer({"srv/data": NOISE})]


@pytest.fixture
def refusal(capsys):
    def run(image):
        lines = set()
        for words in (["check"], ["fix"], ["tree"], ["why", "a"], ["requires"], ["diff", image]):
            assert main([*map(str, words), str(image)]) == 2, words
            (line,) = capsys.readouterr().err.splitlines()
            lines.add(line)
        (line,) = lines
        assert f"{image}: " in line and "internal error" not in line
        return line

    return run


def blob(data):
    return f"blobs/{digest(data).replace(':', '/')}"


def manifest_of(made):
    name = json.loads(made.files["index.json"])["manifests"][0]["digest"]
    return name, json.loads(made.files[f"blobs/{name.replace(':', '/')}"])


def with_manifest(path, change, layers=LAYERS):
    """An OCI folder whose manifest `change` has edited."""
    made = images.layout(layers)
    change(manifest := manifest_of(made)[1])
    return made.tag(latest=made.blob("manifest.v1+json", manifest)).folder(path)


def repacked(compress):
    def make(path, layers):
        path.write_bytes(compress(images.docker_save(path, layers).read_bytes()))

    return make


@pytest.mark.parametrize(
    ("make", "part"),
    [
        (images.oci_archive, blob(LAYERS[1])),
        (images.docker_save, "1/layer.tar"),
        (repacked(gzip.compress), "cut short"),
        (repacked(zstandard.compress), "cut short"),
        (images.squashfs, "its squashfs"),
        (images.sif, "its root partition"),
    ],
)
def test_a_torn_archive(tmp_path, refusal, make, part):
    make(image := tmp_path / "image", LAYERS)
    os.truncate(image, image.stat().st_size * 6 // 10)

    line = refusal(image)

    assert "cut short" in line and part in line


def test_an_archive_that_is_torn_between_two_members(tmp_path, refusal):
    image = images.docker_save(tmp_path / "image", LAYERS)
    with tarfile.open(image) as archive:
        os.truncate(image, archive.getmember("manifest.json").offset)

    assert "is cut short" in refusal(image)


@pytest.mark.parametrize("compression", images.COMPRESSORS)
def test_a_torn_layer_with_the_right_digest(tmp_path, refusal, compression):
    image = images.oci_folder(tmp_path, [LAYERS[0], LAYERS[1][:9000]], compression=compression)

    assert refusal(image).endswith("is cut short at srv/data")


@pytest.mark.parametrize("compression", images.COMPRESSORS)
@pytest.mark.parametrize("part", ["the manifest", "the configuration", "layer 2"])
@pytest.mark.parametrize("fault", ["is missing", "has the wrong digest"])
def test_a_missing_or_changed_blob(tmp_path, refusal, compression, part, fault):
    made = images.layout(LAYERS, compression=compression)
    own, manifest = manifest_of(made)
    others = {"the configuration": manifest["config"], "layer 2": manifest["layers"][1]}
    named = others[part]["digest"] if part in others else own
    data = bytearray(made.files.pop(name := f"blobs/{named.replace(':', '/')}"))
    if fault != "is missing":
        data[len(data) // 2] ^= 1
        made.files[name] = bytes(data)

    line = refusal(made.archive(tmp_path / "image.tar"))

    assert part in line and named in line
    assert fault in line or (compression == "gzip" and "is damaged: CRC" in line)


def test_docker_saves_layers_are_held_to_the_configurations_digests(tmp_path, refusal):
    image = images.docker_save(tmp_path / "image", LAYERS)
    image.write_bytes(image.read_bytes().replace(NOISE[:9], bytes(9)))

    assert "1/layer.tar) has the wrong digest" in refusal(image)


def test_a_layer_that_is_too_large_to_hash_is_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "HASHED_BYTES", len(LAYERS[1]))
    monkeypatch.setattr(limits, "HASHED_BYTES_OF_MANY", len(LAYERS[0]))

    gaps = gpuprobe.check(images.docker_save(tmp_path / "image", LAYERS)).not_checked

    assert "the digest of layer 2" in [each.what for each in gaps]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda m: m["layers"].pop(), "lists 2 layers, and the manifest 1"),
        (lambda m: m["layers"][1].update(digest="sha256:../../../outside"), "for a digest"),
        (lambda m: m["layers"][1].update(mediaType="tar+gzip+encrypted"), "is encrypted"),
        (lambda m: m.update(layers="all"), "has a layers that is not a list"),
        (lambda m: m.update(fsLayers=[]), "schema 1"),
        (lambda m: m["config"].update(mediaType="helm"), "holds no container image"),
        (lambda m: m.update(layers=m["layers"] * 129), "has 258 layers; the limit is 256"),
        (lambda m: m["layers"][0].update(size=129 << 30), "the limit, 131,072 MiB"),
    ],
)
def test_a_manifest(tmp_path, refusal, change, says):
    assert says in refusal(with_manifest(tmp_path, change))


def test_indexes_that_multiply(tmp_path, refusal):
    made = Layout()
    top = made.image(LAYERS)
    for _ in range(6):
        top = made.index([top] * 100)

    assert "more images than the limit" in refusal(made.tag(latest=top).folder(tmp_path))


def test_a_member_past_the_limit_is_refused_by_its_header(tmp_path):
    (info := tarfile.TarInfo("huge")).size = limits.IMAGE_BYTES
    image = images.oci_folder(tmp_path, [info.tobuf() + bytes(64 << 20)], compression="zstd")

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))

    line = command.refusal(command.gpuprobe("check", image, preexec_fn=small_files))

    assert "layer 1" in line and line.endswith("unpacks to more than the limit, 131,072 MiB")


@pytest.mark.parametrize("form", ["layers", "padding", "squashfs"])
def test_the_unpacked_size_is_added_up(tmp_path, refusal, monkeypatch, form):
    monkeypatch.setattr(limits, "IMAGE_BYTES", 3 << 20)
    layers = [layer({name: b"1" * (2 << 20)}) for name in "ab"]
    if form == "squashfs":
        image = images.squashfs(tmp_path / "image", layers, ("-comp", "gzip"))
    else:
        layers = layers if form == "layers" else [LAYERS[0] + bytes(4 << 20)]
        image = images.oci_folder(tmp_path, layers, compression="gzip")

    assert refusal(image).endswith("unpacks to more than the limit, 3 MiB")


def test_a_full_disk(tmp_path):
    image = images.oci_folder(tmp_path, LAYERS, compression="gzip")

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    variables = {"PYTHONDONTWRITEBYTECODE": "1"}
    done = command.gpuprobe("check", image, preexec_fn=small_files, variables=variables)

    assert command.refusal(done).endswith("set TMPDIR")


@pytest.mark.parametrize(
    ("file_system", "says"), [(5, "is encrypted"), (6, "is encrypted"), (2, "is not squashfs")]
)
def test_a_sif_that_cannot_be_read(tmp_path, refusal, file_system, says):
    assert f"its root partition {says}" in refusal(images.sif(tmp_path / "a", LAYERS, file_system))


def test_without_unsquashfs(tmp_path, refusal, monkeypatch):
    image = images.squashfs(tmp_path / "image", LAYERS)
    monkeypatch.setenv("PATH", str(tmp_path))

    assert refusal(image).endswith("install squashfs-tools")


def test_no_member_is_written_under_its_name(tmp_path):
    for name in ("outside", "scratch", "work"):
        (tmp_path / name).mkdir()
    (kept := tmp_path / "outside/kept").write_text("as it was")
    members = [
        ("../outside/a", "a"),
        (f"{tmp_path}/outside/b", "b"),
        ("link", Link(f"{tmp_path}/outside")),
        ("link/kept", "changed"),
        ("link/.wh.kept", ""),
    ]
    image = images.oci_archive(tmp_path / "image", [*LAYERS, layer(members)], compression="gzip")
    before = sorted(tmp_path.rglob("*"))

    variables = {"TMPDIR": str(tmp_path / "scratch")}
    done = command.gpuprobe("check", image, cwd=tmp_path / "work", variables=variables)

    assert done.returncode == 0, done.stderr
    assert (sorted(tmp_path.rglob("*")), kept.read_text()) == (before, "as it was")


@pytest.mark.parametrize("make", [images.oci_archive, images.squashfs, images.unpack])
@pytest.mark.parametrize("start", ["", "../" * 9], ids=["absolute", "relative"])
def test_no_link_is_followed_to_this_machine(tmp_path, parts, app, make, start):
    layers = [python_layer(), app(SITE, {"lib/libgomp.so.1": Link(f"{start}{parts}/libgomp.so.1")})]
    make(image := tmp_path / "image", *(layers if make is images.unpack else [layers]))

    assert [each.subject for each in gpuprobe.check(image).errors] == ["libgomp.so.1"]


@pytest.mark.parametrize("way", ["name", "link"])
def test_no_layer_is_taken_from_outside_the_folder(tmp_path, refusal, way):
    (outside := tmp_path / "outside.tar").write_bytes(LAYERS[0])
    listed = [{"Config": "config", "Layers": ["../outside.tar" if way == "name" else "link"]}]
    files = {"config": images.configuration(LAYERS[:1]), "manifest.json": json.dumps(listed)}

    image = images.unpack(tmp_path / "image", layer({**files, "link": Link(str(outside))}))

    assert refusal(image).endswith("is missing")


def test_a_hard_link_to_this_machines_file(tmp_path, refusal, parts):
    link = layer({"lib/a.so": Link(f"{parts}/libgomp.so.1", hard=True)})

    assert "hard link lib/a.so to no file" in refusal(images.oci_folder(tmp_path, [link]))


def test_a_report_does_not_replace_the_image(tmp_path, parts):
    data = (image := images.oci_archive(tmp_path / "image.tar", [python_layer()])).read_bytes()

    for words in ([image], [f"{image}:latest"], [parts / "site", "--sysroot", image]):
        assert main(["check", *map(str, words), "--output", str(image)]) == 2
        assert image.read_bytes() == data
