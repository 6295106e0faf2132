"""The configuration of an image that has no layers, from the files that its runtime reads."""

from __future__ import annotations

import re
from types import MappingProxyType

from gpuprobe.fs.base import FileSystem
from gpuprobe.images import shell
from gpuprobe.images.config import field, items, parse, variables
from gpuprobe.images.stores import naming
from gpuprobe.model.image import Image, ImageKind

_APPTAINER = "/.singularity.d"
# Apptainer's own: they set the prompt, serve apps, and add the folder of the host's libraries.
_STANDARD_SCRIPTS = (
    "01-base.sh",
    "94-appsbase.sh",
    "95-apps.sh",
    "99-base.sh",
    "99-runtimevars.sh",
)
_ENROOT_FOLDER = re.compile(r'(?m)^cd "(.*)" && unset OLDPWD')


def described(name: str, fs: FileSystem, kind: ImageKind = ImageKind.ROOT) -> Image:
    """`kind` is what the form of the image suggests."""
    if kind is ImageKind.SIF or fs.is_dir(f"{_APPTAINER}/env"):
        return _of_apptainer(name, fs)
    start = fs.read_text("/etc/rc") or ""
    if kind is ImageKind.ENROOT or _ENROOT_FOLDER.search(start):
        return _of_enroot(name, fs, start)
    return Image(name, kind)


def of_bundle(name: str, config: bytes) -> Image:
    """From the `config.json` that `umoci unpack` writes beside `rootfs`."""
    with naming("config.json"):
        process = field(parse(config), "process", dict)
        return Image(
            name,
            ImageKind.OCI,
            env=MappingProxyType(variables(items(process, "env", str))),
            cmd=tuple(items(process, "args", str)),
            working_dir=f"/{field(process, 'cwd', str).strip('/')}",
        )


def _of_apptainer(name: str, fs: FileSystem) -> Image:
    env: dict[str, str] = {}
    scripts = []
    for script in fs.names(f"{_APPTAINER}/env"):
        if script.endswith(".sh") and script not in _STANDARD_SCRIPTS:
            path = f"{_APPTAINER}/env/{script}"
            env, whole = shell.assigned((fs.read_text(path) or "").replace("\0", ""), env)
            scripts += [] if whole else [path]
    start = fs.read_text(runscript := f"{_APPTAINER}/runscript") or ""
    # One that was made from an OCI image quotes its entry point and command twice.
    found = (re.search(rf"(?m)^OCI_{key}=(.*)", start) for key in ("ENTRYPOINT", "CMD"))
    lines = [tuple(shell.words("".join(shell.words(each[1])))) for each in found if each]
    entrypoint, cmd = lines if len(lines) == 2 else ((runscript,) if start else (), ())
    with naming("labels.json"):
        labels = parse(fs.read_bytes(f"{_APPTAINER}/labels.json") or b"{}")
    return Image(
        name,
        ImageKind.SIF,
        env=MappingProxyType(env),
        labels=MappingProxyType({key: each for key, each in labels.items() if type(each) is str}),
        entrypoint=entrypoint,
        cmd=cmd,
        scripts=tuple(scripts),
    )


def _of_enroot(name: str, fs: FileSystem, start: str) -> Image:
    lines = map(str.strip, (fs.read_text("/etc/environment") or "").splitlines())
    env = variables(line for line in lines if not line.startswith("#"))
    folder, commands = _ENROOT_FOLDER.search(start), re.findall(r"(?m)^[ \t]*exec (.*)", start)
    return Image(
        name,
        ImageKind.ENROOT,
        env=MappingProxyType({key: _unquoted(value) for key, value in env.items()}),
        cmd=tuple(w for each in commands[-1:] for w in shell.words(each) if w != "$@"),
        working_dir=f"/{folder[1].strip('/')}" if folder else "/",
        scripts=("/etc/rc", "/etc/rc.local"),
    )


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value
