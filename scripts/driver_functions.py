"""Makes gpuprobe/gpu/nvidia/data/driver_functions.txt from the headers of a CUDA toolkit.

    pip install --target toolkit nvidia-cuda-runtime
    python scripts/driver_functions.py toolkit/nvidia/cu13/include \
        > gpuprobe/gpu/nvidia/data/driver_functions.txt
"""

import argparse
import re
import textwrap
from collections import defaultdict
from pathlib import Path

HEADER = """\
# The functions of libcuda, each after the CUDA release whose driver first exports it. The forms
# for per-thread streams, _ptsz and _ptds, go with the plain one.
# Source: the PFN_ types in cuda*Typedefs.h of CUDA {}. Made by scripts/driver_functions.py.
"""
LATER_THAN_DATED = {
    # The header says 12.9, whose driver 575.57.08 does not export it.
    "cuGreenCtxGetId": 13000,
    # It says 13.1. Driver 590.48.01 does not export them, and 595.45.04 does.
    "cuLaunchHostFunc_v2": 13020,
    "cuStreamBeginCaptureToCig": 13020,
    "cuStreamEndCaptureToCig": 13020,
}


def release(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def first_releases(include: Path) -> dict[str, int]:
    """A type is named for the release that brought its signature: PFN_cuCtxCreate_v11040. The
    first signature is exported under the plain name, the second as _v2, and so on."""
    signatures = defaultdict(set)
    for header in include.glob("cuda*Typedefs.h"):
        for name, number in re.findall(r"\*\s*PFN_(cu\w+?)_v(\d{4,5})", header.read_text()):
            signatures[name].add(int(number))
    headers = (header.read_text() for header in include.glob("cuda*.h"))
    declared = {name for header in headers for name in re.findall(r"\bcu\w+", header)}
    found = {}
    for name, numbers in signatures.items():
        for place, number in enumerate(sorted(numbers), 1):
            symbol = name if place == 1 else f"{name}_v{place}"
            if place == 1 or symbol in declared:
                found[symbol] = number
    return found | LATER_THAN_DATED


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints the driver's functions by release.")
    parser.add_argument("include", type=Path, help="the folder that holds cuda.h")
    include = parser.parse_args().include
    (toolkit,) = re.findall(r"#define CUDA_VERSION (\d+)", (include / "cuda.h").read_text())
    by_release = defaultdict(list)
    for symbol, number in sorted(first_releases(include).items()):
        by_release[number].append(symbol)
    print(HEADER.format(release(int(toolkit))))
    for number, symbols in sorted(by_release.items()):
        for line in textwrap.wrap(" ".join(symbols), 95):
            print(release(number), line)


if __name__ == "__main__":
    main()
