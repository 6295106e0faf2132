"""The wheels that installing some requirements would add to an environment."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from gpuprobe.index.uv import Platform, Uv


def resolved(
    uv: Uv,
    platform: Platform,
    requirements: Sequence[str],
    keep: Mapping[str, str],
    flags: Sequence[str],
) -> dict[str, str]:
    """The version of each package that they need. Those in `keep` stay where they can."""
    # uv prefers the versions that its output file has already.
    output = uv.write("pins.txt", "".join(f"{name}=={version}\n" for name, version in keep.items()))
    wanted = uv.write("requirements.txt", "\n".join(requirements))
    arguments = (*platform.flags(), *flags, "--no-annotate", "--output-file", output, wanted)
    text = uv.run(f"resolving {' '.join(requirements)}", "pip", "compile", *arguments)
    return dict(re.findall(r"(?m)^(\w[\w.-]*)==([^\s;]+)", text))


def fetched(uv: Uv, platform: Platform, versions: Mapping[str, str], flags: Sequence[str]) -> str:
    """A prefix with just those releases."""
    pins = [f"{name}==={version}" for name, version in versions.items()]
    return uv.install(f"fetching {len(pins)} wheels", platform, *flags, "--no-deps", *pins)
