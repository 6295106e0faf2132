"""Where an installed distribution can be had again. No index has one that was built by its user."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from gpuprobe.fixes.actions import Action, Install, Manual
from gpuprobe.fs.base import FileSystem
from gpuprobe.model.build import Distribution, Installer, Origin

_PYTORCH = ("torch", "torchvision", "torchaudio")
_PYTORCH_INDEX = "https://download.pytorch.org/whl/"
_PYTORCH_LABEL = re.compile(r"cpu|xpu|cu[0-9]+|rocm[0-9.]+")


def other_build(package: Origin, flavour: str, partner: Origin) -> Install | None:
    """The same release of one of PyTorch's packages, of the flavour that its `partner` has."""
    release, label = package.version.partition("+")[0], partner.version.partition("+")[2]
    label = "cpu" if flavour == "CPU" else label
    if package.name not in _PYTORCH or not release:
        return None
    # A GPU build brings NVIDIA's libraries as requirements.
    flags = ("--no-deps",) if package.name != _PYTORCH[0] else ()
    if _PYTORCH_LABEL.fullmatch(label):
        pin = f"{package.name}=={release}+{label}"
        return Install(Installer.PIP, (pin,), flags, index=_PYTORCH_INDEX + label)
    # PyPI has the CUDA builds, with no label. `==` would be met by any label.
    pin = f"{package.name}==={release}"
    return (
        Install(Installer.PIP, (pin,), flags)
        if flavour == "CUDA" and package.version != release
        else None
    )


def from_its_source(install: Install, distribution: Distribution, fs: FileSystem) -> Action:
    """An action that installs the distribution again, pointed at where it came from."""
    name, label = distribution.name, distribution.version.partition("+")[2]
    if text := fs.read_text(f"{distribution.metadata}/direct_url.json"):
        return _from_direct_url(install, distribution, text, fs)
    if name in _PYTORCH and _PYTORCH_LABEL.fullmatch(label):
        return replace(install, index=_PYTORCH_INDEX + label)
    # PyPI takes no version with a label, and every installer of wheels signs its work.
    if label or not fs.exists(f"{distribution.metadata}/INSTALLER"):
        return _advice(install, distribution, "from its source")
    return install


def _from_direct_url(
    install: Install, distribution: Distribution, text: str, fs: FileSystem
) -> Action:
    """By PEP 610. Of a remote address only the host is shown, as the rest may hold a secret."""
    try:
        record = json.loads(text)
        url, editable = urlsplit(record["url"]), record.get("dir_info", {}).get("editable")
        path, host = unquote(url.path), url.hostname
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return _advice(install, distribution, "from its source")
    if url.scheme != "file":
        return _advice(install, distribution, f"from where it came, on {host}")
    is_wheel = path.endswith(".whl")
    rebuilds = "--no-binary" in install.flags
    if not (path.startswith("/") and fs.exists(path)) or (is_wheel and rebuilds):
        return _advice(install, distribution, "from its source")
    if "subdirectory" in record or "vcs_info" in record:
        return _advice(install, distribution, f"from {path}")
    flags = ("--force-reinstall", "--no-deps", "--no-cache-dir")
    return replace(
        install,
        flags=(*flags, *(("--no-build-isolation",) if rebuilds else ())),
        source=("--editable", path) if editable else (path,),
        before=install.before if is_wheel else "rebuild it: ",
    )


def _advice(install: Install, distribution: Distribution, where: str) -> Action:
    words = f"build and install {distribution.name} again {where}: it did not come from an index"
    return Manual(words, separator=install.separator)
