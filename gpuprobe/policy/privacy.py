"""Keeps the sender's names and variables out of a bug report."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
from typing import TypeVar

from gpuprobe.fs.local import LOCAL
from gpuprobe.model.renaming import with_texts

_T = TypeVar("_T")

VARIABLES = (
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "LD_BIND_NOW",
    "LD_AUDIT",
    "GLIBC_TUNABLES",
    "NIX_LD",
    "NIX_LD_LIBRARY_PATH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_DISABLE_PTX_JIT",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "TORCH_CUDA_ARCH_LIST",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "OPENBLAS_CORETYPE",
)
"""The variables that bear on loading or on the GPU. No other is ever shown."""

_END = r"(?![^/\s:,;'\"`)])"
_ANY_HOME = r"/(?:home|Users|per-user)/"
_GPU_SERIAL = r"\b(?:GPU|MIG)-[0-9a-fA-F]{8}[0-9a-fA-F-]*"


def anonymous(record: _T) -> _T:
    """A copy in whose texts this user's and this machine's names are replaced."""
    names = dict.fromkeys(_host_names(), "<host>") | dict.fromkeys(_user_names(), "<user>")
    longest_first = sorted(filter(None, names), key=len, reverse=True)
    home = os.path.expanduser("~").rstrip("/")
    homes = {each for each in (home, LOCAL.real(home or "/")) if each.strip("/")}
    forms = {
        "home": rf"(?<![\w/.-])(?:{'|'.join(map(re.escape, homes)) or '(?!)'}){_END}",
        "others": rf"(?P<under>{_ANY_HOME})[^/\s:,;'\"`)]+",
        "serial": _GPU_SERIAL,
        "name": rf"(?<![^\W_])(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})(?![^\W_])",
    }
    pattern = re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in forms.items()))

    def placeholder(found: re.Match[str]) -> str:
        if found["name"]:
            return names[found["name"]]
        if found["others"]:
            return f"{found['under']}<user>"
        return "~" if found["home"] else f"{found[0][:4]}<uuid>"

    return with_texts(record, lambda text: pattern.sub(placeholder, text))


def _user_names() -> list[str]:
    names = [os.environ.get(each, "") for each in ("USER", "LOGNAME", "SUDO_USER")]
    with contextlib.suppress(KeyError):
        names.append(pwd.getpwuid(os.getuid()).pw_name)
    return names


def _host_names() -> list[str]:
    full = [os.uname().nodename, os.environ.get("HOSTNAME", "")]
    return [*full, *(name.partition(".")[0] for name in full)]
