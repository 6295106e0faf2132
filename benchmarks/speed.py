"""How long gpuprobe takes beside what it replaces, and how its cost grows."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import scaling
from benchmarks.harness import GPUPROBE, Command, compare, machine, measure, print_table
from sample_libs import scenario
from tests.support.environments import Recipe, environment, home, python_of, site_packages

MOST_MEBIBYTES = 300
PROFILES = 100
H100 = ("--gpu", "H100", "--driver", "580.65.06")
# A CPU of this level needs no instruction walk, whichever CPU runs the benchmark.
V4 = ("--cpu", "x86-64-v4")
LDD_LOOP = 'for library; do ldd -r "$library"; done >/dev/null 2>&1; true'


class Row(NamedTuple):
    """gpuprobe's `arguments` may take `bound` times as long as the command that `peer` names."""

    work: str
    arguments: list
    peer: str
    bound: float
    status: int = 0


def cuda(folder):
    venv, peer = environment("torch-cuda"), "import torch"
    check = ["check", venv, *H100]
    mixed = _cuda_torchvision_beside_cpu_torch(folder)
    rows = [
        Row("the CUDA torch venv, for an H100", [*check, *V4], peer, 0.25),
        Row("the same with `--cpu x86-64-v3`", [*check, "--cpu", "x86-64-v3"], peer, 1),
        Row("the same with `--import torch`", [*check, *V4, "--import", "torch"], peer, 0.5),
        Row("a CUDA torchvision beside the CPU torch", ["check", mixed, *H100, *V4], peer, 0.75, 1),
        Row("`requires` of the CUDA venv", ["requires", venv], peer, 2),
    ]
    return rows, {peer: Command([python_of(venv), "-c", peer])}


def _cuda_torchvision_beside_cpu_torch(folder):
    venv = folder / "mixed"
    subprocess.run(["cp", "-al", environment("torch-cpu"), venv], check=True)
    packages = site_packages(environment("torch-cuda"))
    parts = [*packages.glob("torchvision*"), *packages.glob("PIL"), *packages.glob("pillow*")]
    subprocess.run(["cp", "-al", *parts, site_packages(venv)], check=True)
    return venv


def large(_):
    pins = Path(__file__).with_name("large.txt").read_text().splitlines()
    venv = environment("large", Recipe(pip=tuple(e for e in pins if not e.startswith("#"))))
    libraries = _libraries(venv)
    work = f"a venv of {len(libraries):,} libraries, with VTK and Qt"
    # Qt's plugins need a desktop's libraries, which this machine may or may not have.
    row = Row(work, ["check", venv, *V4], "ldd -r", 0.1, status=(0, 1))
    return [row], {"ldd -r": Command(["sh", "-c", LDD_LOOP, "sh", *libraries], once=True)}


def profiles(folder):
    profile = json.loads(subprocess.check_output([GPUPROBE, "host", "--format", "json"]))
    for number in range(PROFILES):
        profile.update(cpu=V4[1], driver=f"580.{number + 1}.01", gpus=["H100"])
        (folder / f"node{number}.json").write_text(json.dumps(profile, indent=2))
    check = ["check", environment("torch-cuda"), "--host"]
    row = Row(f"{PROFILES} profiles that differ in their driver", [*check, folder], "one", 2)
    return [row], {"one": Command([GPUPROBE, *check, folder / "node0.json"])}


def small(folder):
    scenario.read("hidden-symbol", "healthy").build(folder / "small")
    row = Row("a small package", ["check", folder / "small/site", *V4], "python -c pass", 4)
    return [row], {row.peer: Command([sys.executable, "-c", "pass"], repeats=8)}


def table(groups, rounds, other):
    """Whether every row keeps its bound. `other` is another gpuprobe, to run in the same turns."""
    lines, met = [], []
    for group in groups:
        # Hard links need the environments' file system.
        with tempfile.TemporaryDirectory(dir=home()) as folder:
            rows, commands = group(Path(folder))
            repeats = max(each.repeats for each in commands.values())
            for row in rows:
                commands[row.work] = Command([GPUPROBE, *row.arguments], row.status, repeats)
                if other:
                    commands[other, row.work] = Command([other, *row.arguments], (0, 1), repeats)
            costs = compare(commands, rounds)
        for row in rows:
            own, peer = costs[row.work], costs[row.peer]
            ratio = own.seconds / peer.seconds
            met.append(ratio <= row.bound and own.mebibytes <= MOST_MEBIBYTES)
            theirs = [costs[other, row.work]] if other else []
            lines.append(
                (
                    *(row.work, row.peer, own.seconds, peer.seconds, ratio, f"{row.bound:g}"),
                    *(own.cpu_seconds / peer.cpu_seconds, round(own.mebibytes)),
                    "yes" if met[-1] else "NO",
                    *(f"{e.seconds / peer.seconds:.3f}, {e.mebibytes:.0f} MiB" for e in theirs),
                )
            )
    header = ("Work", "Peer", "Seconds", "Peer's", "Ratio", "Bound", "Ratio of CPU time")
    print_table((*header, "Peak MiB", "Met", *(["The other's ratio"] if other else [])), lines)
    return all(met)


def cold():
    """The CUDA torch venv, with its files dropped from the page cache before each command."""
    venv = environment("torch-cuda")
    commands = {
        "gpuprobe check": Command([GPUPROBE, "check", venv, *H100, *V4]),
        "import torch": Command([python_of(venv), "-c", "import torch"]),
        "ldd -r": Command(["sh", "-c", LDD_LOOP, "sh", *_libraries(venv)]),
    }
    files, rows = _files(venv), []
    os.sync()
    for name, command in commands.items():
        for path in files:
            with open(path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        cost = measure(command)
        rows.append((name, cost.seconds, round(cost.mebibytes_read) or "not counted here"))
    print_table(("With a cold page cache", "Seconds", "MiB read"), rows)


def _files(folder):
    return [os.path.join(top, name) for top, _, names in os.walk(folder) for name in names]


def _libraries(folder):
    named = (path for path in _files(folder) if re.search(r"\.so(\.\d+)*$", path))
    return [path for path in named if not os.path.islink(path)]


def main():
    groups = {each.__name__: each for each in (cuda, large, profiles, small)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", action="append", choices=[*groups, "scaling", "cold"])
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each command")
    parser.add_argument("--other", metavar="GPUPROBE", help="another release, for the first table")
    arguments = parser.parse_args()
    parts, met = arguments.only or [*groups, "scaling"], True
    print(f"{machine()}\n")
    if chosen := [groups[name] for name in groups if name in parts]:
        met &= table(chosen, arguments.rounds, arguments.other)
    if "scaling" in parts:
        met &= scaling.table(arguments.rounds)
    if "cold" in parts:
        cold()
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
