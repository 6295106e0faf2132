"""Which release brought each function of libcuda: data/driver_functions.txt."""

import re
from functools import cache

from gpuprobe.model.version import Version
from gpuprobe.tables import rows


def is_driver_function(name: bytes) -> bool:
    return name.startswith(b"cu") and name[2:3].isupper()


def first_release(function: str) -> Version | None:
    """None for a function that is newer than the table, or in no header."""
    return releases().get(re.sub(r"_pt(?:sz|ds)$", "", function))


@cache
def releases() -> dict[str, Version]:
    table = (
        (Version(release), names) for release, *names in rows("gpu/nvidia/driver_functions.txt")
    )
    return {name: release for release, names in table for name in names}
