"""What `--expect` and `--expect-arch` say that a build is meant to be."""

import re
from typing import NamedTuple

from gpuprobe.gpu.nvidia.gpus import parse_architectures
from gpuprobe.model.cuda import Arch, Flavour
from gpuprobe.model.errors import InputError
from gpuprobe.model.options import Options
from gpuprobe.model.version import Version

_EXPECT = r"(?a)(cpu)|(cuda|rocm)(?:\s*==?\s*([0-9]{1,2}(?:\.[0-9]{1,2}){0,2}))?"


class Expectation(NamedTuple):
    """The GPU platform and architectures that a build is meant for."""

    flavour: Flavour
    version: Version | None = None
    """Spelled "12" for any release of that major."""
    archs: frozenset[Arch] = frozenset()
    amd_targets: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return self.flavour.at(self.version)


def parse_expectation(options: Options) -> Expectation | None:
    """None where the options state none."""
    stated = None if options.expect is None else _flavour(options.expect)
    if options.expect_arch is None:
        return stated
    words = re.findall(r"[^\s;,]+", options.expect_arch.lower())
    if words and all(re.fullmatch(r"gfx[0-9][0-9a-z:+-]+", word) for word in words):
        listed = Expectation(Flavour.ROCM, amd_targets=frozenset(words))
    else:
        listed = Expectation(Flavour.CUDA, archs=parse_architectures(options.expect_arch))
    if stated and stated.flavour is not listed.flavour:
        raise InputError(
            f"--expect-arch lists {listed.flavour.label} architectures, "
            f"but --expect says {stated.flavour}"
        )
    return listed._replace(version=stated.version) if stated else listed


def _flavour(text: str) -> Expectation:
    match = re.fullmatch(_EXPECT, text.strip().lower())
    if match is None:
        raise InputError(
            f"--expect: cannot read {text[:80]!r}; give cuda, cuda=12.8, rocm, rocm=6.3 or cpu"
        )
    return Expectation(Flavour(match[1] or match[2]), Version.parse(match[3] or ""))
