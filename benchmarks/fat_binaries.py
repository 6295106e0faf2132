"""Lists the GPU code of every library in the CUDA torch venv, beside cuobjdump.

    python -m benchmarks.fat_binaries

gpuprobe's time is that of a new process, with Python's start, which finds the libraries itself.
cuobjdump is given only those that have a fat binary.
"""

import json
import subprocess
import sys
import time

from benchmarks import harness
from tests.support import cuda
from tests.support.environments import environment, site_packages

AT_LEAST = 30

_LIST = """
import json, os, sys
from collections import Counter
from gpuprobe.gpu.nvidia.fatbin import PTX, SASS, read_containers
from gpuprobe.elf.file import read_elf
from gpuprobe.elf.soname import is_library_name

found = {}
for folder, _, names in os.walk(sys.argv[1]):
    for path in (f"{folder}/{name}" for name in names if is_library_name(name)):
        entries = [entry for each in read_containers(read_elf(path)) for entry in each]
        if entries:
            found[path] = Counter(str(e.arch) for e in entries if e.kind in (PTX, SASS))
json.dump(found, sys.stdout)
"""


def main():
    site = site_packages(environment("torch-cuda"))
    command = [sys.executable, "-c", _LIST, site]
    ours = harness.compare({"gpuprobe": harness.Command(command)})["gpuprobe"].seconds
    listed = json.loads(subprocess.check_output(command))

    start = time.perf_counter()
    theirs = {path: cuda.cuobjdump(path) for path in listed}
    seconds = time.perf_counter() - start

    others = [path for path in site.rglob("*.so*") if str(path) not in listed and path.is_file()]
    differing = [path for path in listed if cuda.as_cuobjdump_spells(listed[path]) != theirs[path]]
    differing += [str(path) for path in others if cuda.cuobjdump(path)]
    entries = sum(sum(counts.values()) for counts in listed.values())
    print(f"{harness.machine()}\n")
    harness.print_table(
        ("Reader", "Libraries with GPU code", "Entries", "Seconds", "Times faster"),
        [
            ("cuobjdump", len(theirs), sum(c.total() for c in theirs.values()), seconds, 1),
            ("gpuprobe", len(listed), entries, ours, round(seconds / ours)),
        ],
    )
    print(f"{len(differing)} of {len(listed) + len(others)} libraries differ", *differing, sep="\n")
    return bool(differing) or seconds / ours < AT_LEAST


if __name__ == "__main__":
    sys.exit(main())
