"""Which GPUs the releases of NVIDIA's own libraries run on: data/architectures.toml."""

from typing import Any, NamedTuple

from gpuprobe.gpu import libraries
from gpuprobe.model.version import Version
from gpuprobe.tables import table


class Limit(NamedTuple):
    """The release at which a library dropped a GPU, or first ran on it."""

    release: Version
    dropped: bool

    def excludes(self, version: Version | None) -> bool | None:
        """None where too little of the version is known."""
        if version is None:
            return None
        vague = not libraries.knows_minor(version) and version.major == self.release.major
        if vague and self.release.minor:
            return None
        return (version >= self.release) == self.dropped


def product_of(soname: str) -> str | None:
    """None for a library that the table does not have."""
    stem = libraries.stem(soname)
    return next((name for name, row in _rows().items() if stem in row["libraries"]), None)


def is_compiled(product: str) -> bool:
    return bool(_rows()[product].get("compiled"))


def limit(product: str, gpu: int) -> Limit | None:
    """None where every release is taken to run on the GPU."""
    row = _rows().get(product, {})
    if first := row.get("first", {}).get(str(gpu)):
        return Limit(Version(first), dropped=False)
    without = [Version(at) for at, oldest in row.get("oldest", {}).items() if gpu < oldest]
    return Limit(min(without), dropped=True) if without else None


def _rows() -> dict[str, Any]:
    return table("gpu/nvidia/architectures.toml")
