"""The check of an image of the CUDA torch venv, beside that of the folder and `umoci unpack`."""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from isal import igzip

from benchmarks.harness import GPUPROBE, Command, compare, machine, measure, print_table
from tests.support import images
from tests.support.command import on_terminal
from tests.support.debian import slim_debian
from tests.support.environments import environment
from tests.support.programs import require

FLAGS = ("--gpu", "H100", "--driver", "580.65.06", "--cpu", "x86-64-v4")


def _layers():
    """Commands that write them: Debian, and the venv with its Python at their own paths."""
    venv, python = environment("torch-cuda"), Path(sys.base_prefix)
    own = [] if python == Path("/usr") else [f"--exclude={python}/lib/*/site-packages/*", python]
    return [["cat", slim_debian()], ["tar", "-cP", "--hard-dereference", *own, venv]]


def _copy(command, file):
    """The digest of what the command writes."""
    total = hashlib.sha256()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        while block := child.stdout.read(1 << 20):
            total.update(block)
            file.write(block)
    assert child.returncode == 0, command
    return f"sha256:{total.hexdigest()}"


def _configuration(digests):
    path = f"PATH={environment('torch-cuda')}/bin:/usr/sbin:/usr/bin"
    config = json.loads(images.configuration([], Env=[path], Cmd=["python"]))
    return json.dumps(config | {"rootfs": {"type": "layers", "diff_ids": digests}}).encode()


def plain(folder, rounds):
    """As `docker save` writes it. Each header is filled in afterwards, to need no second copy."""
    image, digests, names = folder / "image.tar", [], []
    with open(image, "wb") as file:
        for number, command in enumerate(_layers()):
            info, start = tarfile.TarInfo(f"{number}/layer.tar"), file.tell()
            file.seek(512, os.SEEK_CUR)
            digests.append(_copy(command, file))
            names.append(info.name)
            info.size = file.tell() - start - 512
            file.flush()
            os.pwrite(file.fileno(), info.tobuf(tarfile.GNU_FORMAT), start)
        listed = json.dumps([{"Config": "config.json", "Layers": names}])
        file.write(images.layer({"config.json": _configuration(digests), "manifest.json": listed}))
    # With a limit of no bytes on the files that it writes, any copy on disk would fail.
    unwriting = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh"]
    commands = {
        "the folder": Command([GPUPROBE, "check", environment("torch-cuda"), *FLAGS]),
        "the plain archive": Command([*unwriting, GPUPROBE, "check", image, *FLAGS]),
    }
    measure(Command([GPUPROBE, "check", image, *FLAGS]))  # Python must write its bytecode once.
    _print(costs := compare(commands, rounds), image.stat().st_size)
    unpacked, packed = costs.values()
    return {"A plain archive takes at most twice as long": packed.seconds <= 2 * unpacked.seconds}


def gzip(folder, _):
    """One run of each, as one takes half a minute."""
    layout, image = images.Layout(), folder / "image"
    blobs, digests, layers = layout.folder(image) / "blobs/sha256", [], []
    blobs.mkdir(parents=True)
    for command in _layers():
        with igzip.open(draft := folder / "layer", "wb", compresslevel=2) as file:
            digests.append(_copy(command, file))
        with open(draft, "rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()
        size = draft.rename(blobs / name).stat().st_size
        kind = "application/vnd.oci.image.layer.v1.tar+gzip"
        layers.append({"mediaType": kind, "digest": f"sha256:{name}", "size": size})
    config = layout.blob("config.v1+json", _configuration(digests))
    manifest = {"schemaVersion": 2, "config": config, "layers": layers}
    layout.tag(latest=layout.blob("manifest.v1+json", manifest)).folder(image)
    check = [GPUPROBE, "check", image, *FLAGS]
    shown = on_terminal(["sh", "-c", 'ulimit -t 4; exec "$@"', "sh", *check], "stderr")
    ours = measure(Command(check))
    unpack = [require("umoci"), "unpack", "--rootless", "--image", image, folder / "bundle"]
    peer = measure(Command(unpack))
    _print({"umoci unpack": peer, "the gzip image": ours}, sum(each["size"] for each in layers))
    return {
        "A gzip image takes less time than umoci unpack": ours.seconds < peer.seconds,
        "It takes under 400 MiB": ours.mebibytes < 400,
        "It shows progress on a terminal": "unpacking layer" in shown,
    }


def _print(costs, size):
    peer = next(iter(costs.values()))
    print(f"The image has {size / 1e9:.1f} GB.\n")
    print_table(
        ("Command", "Seconds", "Ratio", "CPU seconds", "Ratio", "Peak MiB"),
        [
            (name, c[0], c[0] / peer[0], c[1], c[1] / peer[1], round(c.mebibytes))
            for name, c in costs.items()
        ],
    )


def main():
    parts = {each.__name__: each for each in (plain, gzip)}
    parser = argparse.ArgumentParser(description=__doc__, epilog="It needs 10 GB in TMPDIR.")
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(machine(), end="\n\n")
    bounds = {}
    for name in arguments.only or parts:
        folder = Path(tempfile.mkdtemp(prefix="gpuprobe-benchmark-"))
        try:
            bounds |= parts[name](folder, arguments.rounds)
        finally:
            shutil.rmtree(folder)
    print_table(("Bound", "Met"), [(name, "yes" if met else "NO") for name, met in bounds.items()])
    return 0 if all(bounds.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
