"""The libraries that come with NVIDIA's driver, and so with no build."""

import re

# The file list of NVIDIA's Linux driver README, "Listing of Installed Components".
_LIBRARIES = re.compile(
    r"lib(?:cuda|cudadebugger|nvcuvid|nvoptix|nvidia-(?!container)[\w-]+|nvrm_\w+|nvdla_\w+)"
    r"\.so(?:\.[\d.]+)?"
)
_SYMBOLS = re.compile(rb"cu[A-Z]|cudbg|cuvid|nvml|Nv[A-Z]|optix|__cuda_Call")


def is_driver_library(soname: str) -> bool:
    return _LIBRARIES.fullmatch(soname) is not None


def is_driver_symbol(name: bytes) -> bool:
    return _SYMBOLS.match(name) is not None
