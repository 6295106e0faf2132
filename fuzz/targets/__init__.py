"""One module a parser, each with a class `Target`.

`Target(build)` compiles what it needs with a `Builder`, and has:

    seeds                   sound inputs
    mutate(data, chance)    a damaged copy of an input
    run(data)               whether the input was read, as against refused in one of our own
                            errors. Any exception is a fault.
"""

import importlib

NAMES = (
    "elf",
    "loader_cache",
    "fat_binary",
    "amd_kernels",
    "unwind",
    "instructions",
    "arm_instructions",
    "metadata",
    "sources",
    "documents",
    "layers",
    "images",
    "squashfs",
)


def make(name, build):
    return importlib.import_module(f"{__name__}.{name}").Target(build)
