"""Which package would bring a library that is missing."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from gpuprobe.elf.soname import stem
from gpuprobe.packages.known import package_rows
from gpuprobe.packages.metadata import normal_name
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.supplier_table import supplier_row

_LAST_SUFFIXED_CUDA = 12


class Supplier(NamedTuple):
    """The packages that have a library."""

    pip: str
    conda: str
    nix: str


def supplier_of(name: str, neighbours: Iterable[str]) -> Supplier | None:
    """`neighbours` are other library names of the same load, which may tell the CUDA release."""
    row = supplier_row(name)
    if row is None:
        return None
    cuda = next(filter(None, map(_cuda_major, (name, *neighbours))), None)
    major, pip = _major(name), row["pip"]
    if major and int(major) < row.get("oldest", 0):
        pip = ""
    elif cuda is None or cuda <= _LAST_SUFFIXED_CUDA or row.get("suffixed"):
        pip += f"-cu{cuda or _LAST_SUFFIXED_CUDA}"
    if major and int(major) in row.get("replaced", ()):
        return Supplier(f"{pip}=={major}.*", f"{row['conda']}={major}", row["nix"])
    return Supplier(row.get("only", pip), row["conda"], row["nix"])


def cuda_hint(names: Iterable[str]) -> tuple[str, ...]:
    """The first name that tells the CUDA release, as `neighbours` for `supplier_of`."""
    return tuple(islice(filter(_cuda_major, names), 1))


def paths_in_wheel(requirement: str, names: Iterable[str]) -> tuple[str, ...]:
    """Where one of NVIDIA's wheels puts those of the libraries that it has, from site-packages."""
    found = re.match(r"(nvidia-([a-z-]+?))(-cu\d+)?(?![\w.-])", requirement.replace("_", "-"))
    if not found:
        return ()
    folder = found[2].replace("-", "_") if found[3] else f"cu{_LAST_SUFFIXED_CUDA + 1}"
    own = (each for each in names if (supplier_row(each) or {}).get("pip") == found[1])
    return tuple(f"nvidia/{folder}/lib/{each}" for each in own)


def unmet_requirement(resolution: Resolution, file: str, name: str) -> str | None:
    """A requirement of the file's distribution that is named like the library, and is absent."""
    distribution = resolution.distribution(file)
    row = supplier_row(name)
    words = {row["pip"] if row else normal_name(stem(name).removeprefix("lib"))}
    for framework, core in package_rows("core"):
        if name in core or stem(name).startswith(f"lib{framework}"):
            words.add(framework)
    installed = {each.name for each in resolution.distributions}
    for wanted in resolution.origins.declared(distribution) if distribution else ():
        named = re.sub(r"-cu\d+$", "", wanted.name) in words
        if named and wanted.name not in installed and not wanted.extras:
            return wanted.text
    return None


def _major(name: str) -> str | None:
    return found[1] if (found := re.search(r"\.so\.(\d+)", name)) else None


def _cuda_major(name: str) -> int | None:
    row = supplier_row(name)
    return row.get("majors", {}).get(_major(name)) if row else None
