"""How long `gpuprobe check` takes, beside what it replaces."""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from benchmarks import shapes
from benchmarks.harness import (
    GPUPROBE,
    Command,
    compare,
    machine,
    measure,
    print_costs,
    print_table,
)
from sample_libs import scenario
from tests.support.builder import Builder
from tests.support.environments import environment, python_of

SIZES = {shapes.files: 18_000, shapes.libraries: 100, shapes.modules: 100, shapes.symbols: 30_000}
BROKEN_SIZES = {
    shapes.missing_libraries: 1_900,
    shapes.gone_files: 2_000,
    shapes.failing_modules: 100,
    shapes.undefined_symbols: 20_000,
}
LDD_LOOP = 'for library; do ldd -r "$library"; done; true'


def _cuda_commands():
    venv = environment("torch-cuda")
    libraries = [path for path in _files(venv) if re.search(r"\.so(\.\d+)*$", path)]
    check = [GPUPROBE, "check", venv, "--gpu", "H100", "--driver", "580.65.06"]
    return {
        # A CPU of this level needs no instruction walk, whichever CPU runs the benchmark.
        "gpuprobe check": Command([*check, "--cpu", "x86-64-v4"]),
        "gpuprobe check, this CPU": Command(check),
        "import torch": Command([python_of(venv), "-c", "import torch"]),
        "ldd -r": Command(["sh", "-c", LDD_LOOP, "sh", *libraries]),
    }


def _files(folder):
    return [os.path.join(top, name) for top, _, names in os.walk(folder) for name in names]


def cuda(rounds):
    """The CUDA torch venv, with a warm page cache."""
    costs = compare(_cuda_commands(), rounds)
    print_costs(costs, "import torch")
    ours = costs["gpuprobe check"]
    rows = [
        (f"Time, as a ratio to {peer}", ours.seconds / costs[peer].seconds, most)
        for peer, most in (("import torch", 0.5), ("ldd -r", 0.6))
    ]
    _print_goals([*rows, ("Peak MiB", round(ours.mebibytes), 300)])


def cold(_):
    """The CUDA torch venv, with its files dropped from the page cache before each command."""
    files, rows = _files(environment("torch-cuda")), []
    os.sync()
    for name, command in _cuda_commands().items():
        for path in files:
            with open(path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        cost = measure(command)
        rows.append((name, cost.seconds, round(cost.mebibytes_read) or "not counted here"))
    print_table(("Command", "Seconds", "MiB read"), rows)


def scaling(rounds):
    """Ten times as much of one thing."""
    _scale(SIZES, 0, rounds)


def failures(rounds):
    """Ten times as many failures of one kind."""
    _scale(BROKEN_SIZES, 1, rounds)


def _scale(sizes, status, rounds):
    rows, goals = [], []
    for shape, count in sizes.items():
        name = shape.__name__.replace("_", " ")
        with tempfile.TemporaryDirectory() as folder:
            commands = {}
            for size in (1, count, 10 * count):
                shape(Builder(f"{folder}/{size}"), size)
                commands[size] = Command([GPUPROBE, "check", f"{folder}/{size}"], status)
            least, once, tenfold = compare(commands, rounds).values()
        seconds = (least.seconds, once.seconds, tenfold.seconds)
        rows.append((name, f"{count:,}", *seconds, round(tenfold.mebibytes)))
        goals.append((f"Time at ten times the {name}", seconds[2] / seconds[1], 11))
    print_table(("Of", "N", "Seconds at 1", "At N", "At 10 N", "Peak MiB at 10 N"), rows)
    _print_goals(goals)


def small(rounds):
    """A package with one extension module and two libraries."""
    with tempfile.TemporaryDirectory() as folder:
        commands = {"python -c pass": Command([sys.executable, "-c", "pass"])}
        for kind, status in (("healthy", 0), ("broken", 1)):
            scenario.read("hidden-symbol", kind).build(Path(folder, kind))
            commands[f"gpuprobe check, {kind}"] = Command(
                [GPUPROBE, "check", Path(folder, kind, "site")], status
            )
        print_costs(compare(commands, 4 * rounds), "python -c pass")


def _print_goals(rows):
    judged = [(what, got, f"{most:g}", "yes" if got <= most else "NO") for what, got, most in rows]
    print_table(("Goal", "Measured", "At most", "Met"), judged)


def main():
    parts = {each.__name__: each for each in (cuda, cold, scaling, failures, small)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each command")
    arguments = parser.parse_args()
    print(f"{machine()}\n")
    for name in arguments.only or parts:
        print(f"{parts[name].__doc__}\n")
        parts[name](arguments.rounds)


if __name__ == "__main__":
    main()
