"""The toolkit's driver stubs, under the names that the loader asks for."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping

from gpuprobe.import_run.records import ChildPython
from gpuprobe.model.driver_stack import LIBCUDA, NVML
from gpuprobe.model.errors import InputError

# The folder also has stubs of cuBLAS and others, which must not shadow the real libraries.
_SONAMES = (LIBCUDA, NVML)


def find_stubs(folder: str) -> dict[str, str]:
    """The file for each SONAME. NVIDIA ships them as `.so` alone, so that they never load."""
    if not os.path.isdir(folder):
        raise InputError(f"--driver-stubs {folder}: no such folder")
    stubs = {
        soname: os.path.abspath(path)
        for soname in _SONAMES
        for path in (f"{folder}/{soname.removesuffix('.1')}", f"{folder}/{soname}")
        if os.path.isfile(path)
    }
    if _SONAMES[0] not in stubs:
        raise InputError(
            f"--driver-stubs {folder}: no libcuda.so there; give the toolkit's lib64/stubs"
        )
    return stubs


@contextlib.contextmanager
def with_stubs(target: ChildPython, stubs: Mapping[str, str]) -> Iterator[ChildPython]:
    """`target`, with the stubs first on its library path while the context lasts."""
    if not stubs:
        yield target
        return
    with tempfile.TemporaryDirectory(prefix="gpuprobe-stubs-") as folder:
        for soname, path in stubs.items():
            os.symlink(path, f"{folder}/{soname}")
        path = ":".join(filter(None, (folder, target.environment.get("LD_LIBRARY_PATH"))))
        yield target._replace(environment={**target.environment, "LD_LIBRARY_PATH": path})
