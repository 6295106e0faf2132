"""The distributions that a build's imports would get."""

from __future__ import annotations

from gpuprobe.model.build import Distribution
from gpuprobe.resolve.resolution import Resolution


def installed(resolution: Resolution) -> dict[str, list[Distribution]]:
    """By name, from the first folder that has it. An interrupted upgrade leaves two there.

    Where the interpreter is merely assumed, its packages are gpuprobe's own and not the build's.
    """
    build = resolution.build
    python = build.interpreter
    borrowed = python.sites if python and python.assumed else ()
    found: dict[str, list[Distribution]] = {}
    for each in resolution.distributions:
        if each.site not in borrowed or f"{each.site}/".startswith(build.inside):
            same = found.setdefault(each.name, [])
            same += [each] if not same or same[0].site == each.site else []
    return found
