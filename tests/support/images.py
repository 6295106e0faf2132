"""Small container images, made with no network and no container engine.

layers = [python_layer(), layer({"opt/app/lib.so": built_file, "usr/.wh.old": b""})]
image = oci_archive(tmp_path / "image.tar", layers, Env=["PATH=/usr/bin"], Cmd=["python3"])
"""

import functools
import gzip
import hashlib
import io
import json
import re
import struct
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path
from typing import NamedTuple

import zstandard

from tests.support.programs import require

PYTHON = f"python3.{sys.version_info.minor}"
SITE = f"usr/local/lib/{PYTHON}/site-packages"
"""That of `python_layer`."""
OS_RELEASE = 'PRETTY_NAME="Debian GNU/Linux 12"\nID=debian\nVERSION_ID="12"\n'
FOLDER = object()
COMPRESSORS = {"": bytes, "gzip": lambda data: gzip.compress(data, 1), "zstd": zstandard.compress}


class Link(NamedTuple):
    target: str
    hard: bool = False


def layer(files, tar_format=tarfile.PAX_FORMAT):
    """A tar. `files` maps names to text, bytes, a `Path` to copy, a `Link` or `FOLDER`."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tar_format) as archive:
        for name, value in files.items() if isinstance(files, dict) else files:
            info, data = tarfile.TarInfo(name), b""
            info.mode = 0o755
            if value is FOLDER:
                info.type = tarfile.DIRTYPE
            elif isinstance(value, Link):
                info.type = tarfile.LNKTYPE if value.hard else tarfile.SYMTYPE
                info.linkname = value.target
            else:
                data = value.read_bytes() if isinstance(value, Path) else value
                data = data.encode() if isinstance(data, str) else data
                info.mode = 0o755 if data.startswith((b"\x7fELF", b"#!")) else 0o644
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def files_in(folder, at=""):
    """What lies under a folder, such as a `Builder`'s, for `layer`."""
    found = {}
    for path in sorted(Path(folder).rglob("*")):
        value = Link(str(path.readlink())) if path.is_symlink() else path
        found[str(Path(at, path.relative_to(folder)))] = (
            FOLDER if value is path and path.is_dir() else value
        )
    return found


def libraries_of(*programs):
    """This machine's libraries and loader that some files need, at their own paths."""
    listed = subprocess.run([require("ldd"), *programs], capture_output=True, text=True).stdout
    paths = map(Path, re.findall(r"(?m)^\s.*?(/\S+) \(0x", listed))
    folder = f"lib/{sysconfig.get_config_var('MULTIARCH')}"
    return {str(p)[1:] if p.name.startswith("ld-") else f"{folder}/{p.name}": p for p in paths}


@functools.cache
def base_layer():
    """Debian's name, glibc and /bin/sh."""
    shell = Path("/bin/sh").resolve()
    return layer({"etc/os-release": OS_RELEASE, "bin/sh": shell, **libraries_of(shell)})


@functools.cache
def python_layer():
    """`base_layer`, and this interpreter as /usr/local/bin/python3 with pip's mark. It has only as
    much of the standard library as starting takes."""
    python, own = Path(sys.executable).resolve(), f"usr/local/lib/{PYTHON}"
    standard = Path(sysconfig.get_path("stdlib"))
    module = next((standard / "lib-dynload").glob("_queue.*.so"))
    sources = ("os.py", "encodings/__init__.py", "encodings/aliases.py", "encodings/utf_8.py")
    shell = Path("/bin/sh").resolve()
    return layer(
        {
            "etc/os-release": OS_RELEASE,
            "bin/sh": shell,
            **libraries_of(python, shell),
            f"usr/local/bin/{PYTHON}": python,
            "usr/local/bin/python3": Link(PYTHON),
            f"{own}/lib-dynload/{module.name}": module,
            **{f"{own}/{name}": standard / name for name in sources},
            f"{SITE}/pip/__main__.py": "",
        }
    )


def venv(at, version=PYTHON, python="/usr/local/bin/python3"):
    """The files of an empty venv, for `layer`."""
    return {
        f"{at}/pyvenv.cfg": f"home = {Path(python).parent}\nversion = {version[6:]}.1\n",
        f"{at}/bin/python": Link(python),
        f"{at}/lib/{version}/site-packages": FOLDER,
    }


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def configuration(layers, architecture="amd64", history=(), **config):
    """`history` has each layer's `created_by`. The keywords are `Env`, `Cmd` and so on."""
    document = {
        "os": "linux",
        "architecture": architecture,
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": list(map(digest, layers))},
        "history": [{"created_by": each} for each in history],
    }
    return json.dumps(document).encode()


class Layout:
    """The files of an OCI layout, by name."""

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(self, kind, content, **fields):
        """Adds it, and returns its descriptor."""
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.files[f"blobs/{digest(data).replace(':', '/')}"] = data
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": digest(data), "size": len(data), **fields}

    def image(self, layers, compression="", **config):
        kind = f"layer.v1.tar{compression and '+'}{compression}"
        manifest = {
            "schemaVersion": 2,
            "config": self.blob("config.v1+json", configuration(layers, **config)),
            "layers": [self.blob(kind, COMPRESSORS[compression](each)) for each in layers],
        }
        return self.blob("manifest.v1+json", manifest)

    def index(self, descriptors):
        return self.blob("index.v1+json", {"schemaVersion": 2, "manifests": descriptors})

    def tag(self, **descriptors):
        name = "org.opencontainers.image.ref.name"
        listed = [{**each, "annotations": {name: tag}} for tag, each in descriptors.items()]
        self.files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": listed}).encode()
        return self

    def archive(self, path):
        path.write_bytes(layer(self.files))
        return path

    def folder(self, path):
        for name, data in self.files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
        return path


def layout(layers, **options):
    """One image, tagged `latest`. The keywords are `compression` and those of `configuration`."""
    made = Layout()
    return made.tag(latest=made.image(layers, **options))


def oci_archive(path, layers, **options):
    return layout(layers, **options).archive(path)


def oci_folder(path, layers, **options):
    return layout(layers, **options).folder(path)


def docker_save(path, layers, *, new=False, **options):
    """As Docker 24 and older write it, or with `new` as 25 and newer do."""
    config = configuration(layers, **options)
    files = layout(layers, **options).files if new else {}
    names = [f"blobs/{digest(e).replace(':', '/')}" for e in (config, *layers)]
    if not new:
        names = [f"{digest(config)[7:]}.json", *(f"{n:064x}/layer.tar" for n in range(len(layers)))]
    files |= dict(zip(names, (config, *layers), strict=True))
    listed = [{"Config": names[0], "RepoTags": ["app:latest"], "Layers": names[1:]}]
    path.write_bytes(layer({**files, "manifest.json": json.dumps(listed)}))
    return path


def unpack(folder, *layers):
    """Layers that have no whiteouts, as a root."""
    folder.mkdir(parents=True, exist_ok=True)
    for each in layers:
        subprocess.run(["tar", "-xC", folder], input=each, check=True)
    return folder


def squashfs(path, layers, flags=("-comp", "lzo", "-noD")):
    """By default as enroot makes it. Its `Env` is the file etc/environment."""
    root = unpack(path.with_name(f"{path.name}.root"), *layers)
    quiet = ("-quiet", "-no-progress", "-processors", "1")
    subprocess.run([require("mksquashfs"), root, path, *quiet, *flags], check=True)
    return path


def sif(path, layers, file_system=1):
    """Its `Env` is the shell files in .singularity.d/env. File system 5 is an encrypted one."""
    data = squashfs(path, layers, ("-comp", "gzip", "-Xcompression-level", "1")).read_bytes()
    header = struct.pack(
        "<32s10s3s3s40xqq", b"#!/usr/bin/env run-singularity\n", b"SIF_MAGIC", b"01", b"02", 1, 4096
    )
    descriptor = struct.pack("<i?12xqq168xii", 0x4004, True, 8192, len(data), file_system, 2)
    path.write_bytes(header.ljust(4096, b"\0") + descriptor.ljust(4096, b"\0") + data)
    return path
