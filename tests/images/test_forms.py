"""Every form of an image gives one verdict, to every command."""

import gzip
import json
import subprocess

import pytest
import zstandard

import gpuprobe
from gpuprobe.api.check import run_check
from gpuprobe.cli import main
from tests.support import images
from tests.support.images import SITE, Layout, layer, python_layer
from tests.support.programs import require

PATH = "PATH=/usr/local/bin:/bin"


def by_skopeo(transport, *flags):
    def make(path, layers, **config):
        source = images.oci_folder(path.with_name("source"), layers, **config)
        copy = [require("skopeo"), "--insecure-policy", "copy", "-q", *flags]
        subprocess.run([*copy, f"oci:{source}", f"{transport}:{path}"], check=True)

    return make


def compressed(compress):
    def make(path, layers, **config):
        data = images.docker_save(path, layers, **config).read_bytes()
        path.write_bytes(compress(data[:5000]) + compress(data[5000:]))

    return make


def bundle(path, layers, **config):
    source = images.oci_folder(path.with_name("source"), layers, **config)
    subprocess.run([require("umoci"), "unpack", "--rootless", "--image", source, path], check=True)


def sif(path, layers, Env):
    lines = [f'export {k}="${{{k}:-"{v}"}}"' for k, v in (each.split("=") for each in Env)]
    images.sif(path, [*layers, layer({".singularity.d/env/10-docker.sh": "\n".join(lines)})])


FORMS = {
    "OCI folder": images.oci_folder,
    "OCI archive, gzip": lambda *a, **k: images.oci_archive(*a, compression="gzip", **k),
    "docker save": images.docker_save,
    "docker save 25": lambda *a, **k: images.docker_save(*a, new=True, **k),
    "docker save | gzip": compressed(lambda data: gzip.compress(data, 1)),
    "docker save | zstd": compressed(zstandard.compress),
    "skopeo's docker-archive": by_skopeo("docker-archive"),
    "skopeo's zstd": by_skopeo("oci-archive", "--dest-compress-format", "zstd"),
    "umoci's bundle": bundle,
    "SIF": sif,
    "enroot": lambda path, layers, Env: images.squashfs(
        path, [*layers, layer({"etc/environment": "\n".join(Env)})]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_brings_its_files_and_its_variables(tmp_path, parts, app, form):
    layers = [python_layer(), app(SITE, {"opt/omp/libgomp.so.1": parts / "libgomp.so.1"})]
    FORMS[form](image := tmp_path / "image", layers, Env=[PATH, "LD_LIBRARY_PATH=/opt/omp"])

    healthy, broken = gpuprobe.check(image), gpuprobe.check(image, env="LD_LIBRARY_PATH=")

    assert (healthy.verdict, healthy.findings, healthy.not_checked) == ("pass", (), ())
    assert [(each.rule, each.subject) for each in broken.errors] == [
        ("missing-library", "libgomp.so.1")
    ]


def test_a_root_as_a_folder_and_as_an_archive(tmp_path, app):
    root = images.unpack(tmp_path / "root", python_layer(), app(SITE))
    subprocess.run(["tar", "-cf", tmp_path / "root.tar", "-C", root, "."], check=True)

    (unpacked,), (packed,) = (gpuprobe.check(e).errors for e in (root, tmp_path / "root.tar"))

    assert unpacked.file == f"{root}{packed.file}"
    assert f"chroot {root} apt-get install libgomp1" in unpacked.fix


@pytest.fixture
def index(tmp_path, app):
    """Broken on arm64 alone, in a nested index with an attestation."""
    made = Layout()
    listed = [
        made.image([python_layer(), *more], architecture=name)
        | {"platform": {"os": system, "architecture": name}}
        for system, name, more in [
            ("unknown", "unknown", [b"not a layer"]),
            ("linux", "arm64", [app(SITE)]),
            ("linux", "amd64", []),
        ]
    ]
    return made.tag(latest=made.index(listed)).archive(tmp_path / "index.tar")


def test_the_platform_is_the_hosts_or_the_one_that_is_named(index):
    assert gpuprobe.check(index).verdict == "pass"
    for spelling in ("linux/arm64", "linux/arm64/v8", "aarch64"):
        assert gpuprobe.check(index, platform=spelling).verdict == "fail"
    with pytest.raises(gpuprobe.GpuprobeError, match=r"only linux/amd64, linux/arm64$"):
        gpuprobe.check(index, platform="linux/s390x")


def test_each_host_is_judged_on_its_own_platform(tmp_path, build):
    made, hosts = Layout(), {"amd64": "x86_64", "arm64": "aarch64", "s390x": "s390x"}
    listed = [
        made.image([layer({"etc/os-release": ""})], architecture=name, Cmd=[f"/for-{name}"])
        | {"platform": {"os": "linux", "architecture": name}}
        for name in ("amd64", "arm64")
    ]
    image = made.tag(latest=made.index(listed)).archive(tmp_path / "index.tar")
    for name, machine in hosts.items():
        build.write(f"fleet/{name}.json", json.dumps({"architecture": machine}))

    def started(**options):
        report = gpuprobe.check(image, hosts=[build.root / "fleet"], **options)
        return {each.host: each.subject for each in report.errors}

    assert started() == {"amd64": "for-amd64", "arm64": "for-arm64", "s390x": "for-amd64"}
    assert started(platform="arm64") == dict.fromkeys(hosts, "for-arm64")


def test_an_image_of_another_architecture_fails_here(tmp_path, build):
    """As one that was built on a Mac does: exec format error."""
    program = bytearray(build.program("app", flags=["-static"]).read_bytes())
    program[18:20] = (243).to_bytes(2, "little")  # EM_RISCV
    layers = [layer({"app": bytes(program)})]
    image = images.oci_archive(tmp_path / "a.tar", layers, architecture="riscv64", Cmd=["/app"])

    (error,) = gpuprobe.check(image).findings

    assert (error.severity, error.rule) == ("error", "wrong-architecture")
    assert error.fix.endswith("give --platform linux/riscv64 or --host")
    assert gpuprobe.check(image, platform="linux/riscv64").verdict == "pass"
    assert gpuprobe.check("/app", sysroot=image).verdict == "pass"


def test_a_platform_is_of_no_use_without_an_image(build):
    report = gpuprobe.check(build.program("app"), platform="linux/arm64")

    assert "--platform linux/arm64" in [each.what for each in report.not_checked]


def test_a_single_image_must_be_for_the_platform_that_is_named(tmp_path):
    image = images.docker_save(tmp_path / "image.tar", [python_layer()])

    with pytest.raises(gpuprobe.GpuprobeError, match="no image for linux/arm64, only linux/amd64"):
        gpuprobe.check(image, platform="linux/arm64")


def test_one_of_several_tags(tmp_path, app):
    made = Layout()
    made.tag(good=made.image([python_layer()]), bad=made.image([python_layer(), app(SITE)]))
    folder = made.folder(tmp_path / "images")

    assert [gpuprobe.check(f"{folder}:{tag}").verdict for tag in ("good", "bad")] == [
        "pass",
        "fail",
    ]
    with pytest.raises(gpuprobe.GpuprobeError, match=r"several images \(good, bad\)"):
        gpuprobe.check(folder)
    with pytest.raises(gpuprobe.GpuprobeError, match="no image other; it has good, bad"):
        gpuprobe.check(f"{folder}:other")


def test_names_as_other_tools_take_them(tmp_path, app, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images.docker_save(tmp_path / "app.tar", [python_layer(), app(SITE)])

    for name in ("docker-archive:app.tar", "docker-archive://app.tar", "oci-archive:app.tar:app"):
        assert gpuprobe.check(name).verdict == "fail"
    for name, says in {
        "team/app:1.0": "give docker://team/app:1.0,",
        "docker-daemon:app:latest": "save the image with",
        "other.tar:latest": "no such file or directory$",
    }.items():
        with pytest.raises(gpuprobe.GpuprobeError, match=says):
            gpuprobe.check(name)


def test_an_image_as_the_sysroot(tmp_path, parts, app):
    library = layer({"usr/lib/libgomp.so.1": parts / "libgomp.so.1"})
    bare = images.oci_archive(tmp_path / "bare.tar", [python_layer(), app("srv/site")])
    full = images.oci_archive(tmp_path / "full.tar", [python_layer(), app("srv/site"), library])

    for path in (parts / "site", "/srv/site"):
        (error,) = gpuprobe.check(path, sysroot=bare).errors
        assert error.file.startswith(f"{path}/app/_C")
        assert error.fix.startswith("RUN apt-get update")
        assert gpuprobe.check(path, sysroot=full).findings == ()


def test_the_other_commands(tmp_path, parts, app, capsys):
    layers = [python_layer(), app(SITE, {"usr/bin/server": parts / "server"})]
    old = images.oci_archive(tmp_path / "old.tar", layers[:1])
    new = images.oci_archive(tmp_path / "new.tar", layers, Cmd=["server"])

    assert [each.name for each in gpuprobe.tree(new).needs if not each.path] == ["libgomp.so.1"]
    assert gpuprobe.why("PyInit__C", new)
    assert any(name.startswith("app/_C") for name in gpuprobe.diff(old, new).files.added)
    assert gpuprobe.check_imports("app", sysroot=new).errors[0].subject == "libgomp.so.1"
    assert gpuprobe.bug_report(new).report.errors[0].subject == "libgomp.so.1"
    assert main(["requires", str(new), "--format", "json", "-o", f"{tmp_path}/saved.json"]) == 0
    # This machine has the library, which is of no use to the image.
    assert gpuprobe.check(tmp_path / "saved.json").errors[0].subject == "libgomp.so.1"
    assert json.loads((tmp_path / "saved.json").read_text())["libraries"] == []
    assert main(["fix", str(new), "--format", "json"]) == 0
    (step,) = json.loads(capsys.readouterr().out)["steps"]
    assert step["dockerfile"].startswith("RUN apt-get update && ")


def test_unpacking_tells_its_progress_and_a_plain_layer_is_not_copied(tmp_path):
    told = {"": [], "gzip": []}
    for kind, lines in told.items():
        image = images.oci_archive(tmp_path / "image", [python_layer()], compression=kind)
        run_check([str(image)], gpuprobe.Options(), lines.append)

    assert f"unpacking layer 1 of 1 of {image}: 2 MiB" in told["gzip"]
    assert not any(line.startswith("unpacking") for line in told[""])
