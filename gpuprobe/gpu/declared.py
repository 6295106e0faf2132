"""What packages say of their CUDA in words: version.py, requirements and store names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from gpuprobe.model.cuda import Flavour
from gpuprobe.model.nix_store import store_path, without_hash
from gpuprobe.model.version import Version
from gpuprobe.tables import table

if TYPE_CHECKING:
    from gpuprobe.packages.declared import DeclaredRequirement

_RELEASE = r"([0-9]{1,2}\.[0-9]{1,2})"
# nixpkgs puts `cuda12.8-` before all that a package set builds. Its older names, and those of
# whole toolkits, have the release as their version.
_EXACT_PIN = r"([a-z0-9]+(?:-[a-z0-9]+)*) ?==([0-9]{1,9}(?:\.[0-9]{1,9}){1,3}) ?(?:;.*)?"
_STORE_NAME = (
    rf"cuda{_RELEASE}-|(?:cuda_(?:cudart|nvcc|nvrtc|cupti|nvtx)|cudatoolkit|cuda-merged)-{_RELEASE}"
)


def of_version_file(source: str) -> tuple[Flavour, Version | None] | None:
    """PyTorch's version.py, or one with a local version such as `+cu128`. It is not run."""
    values = dict(
        re.findall(r"(?m)^(cuda|hip|rocm|__version__)(?: ?:[^=\n]*| *)= *['\"]?([^'\"\s]*)", source)
    )
    for name, flavour in (("rocm", Flavour.ROCM), ("hip", Flavour.ROCM), ("cuda", Flavour.CUDA)):
        if match := re.match(_RELEASE, values.get(name, "")):
            return flavour, Version(match[1])
    if values.get("cuda") == "None":
        return Flavour.CPU, None
    return of_local_version(values.get("__version__", ""))


def build_info_file(package: str) -> str | None:
    """The file, from the site folder, in which a package states its `cuda_version`."""
    name = table("gpu/libraries.toml")["build_info"].get(package)
    return f"{package}/{name}" if name else None


def of_build_info(source: str) -> Version | None:
    match = re.search(rf"(?m)^cuda_version *= *['\"]{_RELEASE}", source)
    return Version(match[1]) if match else None


def of_local_version(version: str) -> tuple[Flavour, Version | None] | None:
    if match := re.search(r"\+cu([0-9]{1,2})([0-9])(?![0-9])", version):
        # `+cu12` names a major, `+cu92` and `+cu128` a release.
        release = f"{match[1]}.{match[2]}" if int(match[1]) > 6 else match[1] + match[2]
        return Flavour.CUDA, Version(release)
    match = re.search(rf"\+rocm{_RELEASE}", version)
    return (Flavour.ROCM, Version(match[1])) if match else None


def of_store_path(path: str) -> Version | None:
    """The CUDA release that a path in the Nix store belongs to."""
    store = store_path(path)
    match = re.match(_STORE_NAME, without_hash(store)) if store else None
    return Version(match[1] or match[2]) if match else None


def packages(kind: str) -> list[str]:
    """A list under `[packages]` in data/libraries.toml."""
    return list(table("gpu/libraries.toml")["packages"][kind])


def pins(requirements: Iterable[DeclaredRequirement]) -> Iterator[tuple[str, Version]]:
    """The oldest version that each requirement allows, where it names at least a minor."""
    for each in requirements:
        if match := re.match(r"[0-9]{1,9}(?:\.[0-9]{1,9}){1,3}", each.oldest or ""):
            yield each.name, Version(match[0])


def pins_among(lines: Iterable[str]) -> Iterator[tuple[str, Version]]:
    """The same of `Requires-Dist` lines. An exact pin needs no `packaging`, which loads slowly."""
    for line in lines:
        if exact := re.fullmatch(_EXACT_PIN, line):
            yield exact[1], Version(exact[2])
        else:
            from gpuprobe.packages.declared import parse

            yield from pins(parse((line,)))


def of_requirements(requirements: Iterable[DeclaredRequirement]) -> Version | None:
    """The CUDA release that a wheel pins, if it pins just one. `~=12.0` tells only the major."""
    names = packages("toolkit") + packages("cuda_runtime")
    found = set()
    for each in requirements:
        for name, at in pins([each]):
            if re.sub(r"-cu[0-9]+$", "", name) in names:
                if each.rejects(f"{at.major}.{at.minor + 1}.99"):
                    found.add(Version(f"{at.major}.{at.minor}"))
                else:
                    found.add(Version(str(at.major)))
    exact = {each for each in found if "." in each.text} or found
    return exact.pop() if len(exact) == 1 else None
