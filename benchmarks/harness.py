"""Times commands side by side in one run, and prints Markdown tables."""

import os
import platform
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

GPUPROBE = Path(sys.executable).with_name("gpuprobe")

# Linux starts a child's peak memory at its parent's size, so the parent must be small.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
child = os.posix_spawnp(
    sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)]
)
_, status, usage = os.wait4(child, 0)
print(
    os.waitstatus_to_exitcode(status), time.perf_counter() - start,
    usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, usage.ru_inblock / 2048,
)
"""


class Command(NamedTuple):
    arguments: list
    status: int | tuple = 0
    """Any other exit status stops the benchmark: a crash is quick, and no result."""
    repeats: int = 1
    """Runs in each round, for a command so short that one says little."""
    once: bool = False
    """It is so long that it runs in the first timed round only."""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float
    """Peak resident memory of the largest process."""
    mebibytes_read: float
    """From the disk: what the page cache did not hold."""


def measure(command):
    """One run, with bytecode caching on, as users have it."""
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER, *command.arguments]
    done = subprocess.run(launch, env=variables, capture_output=True)
    status, *cost = map(float, done.stdout.split() or ["nan"])
    if status not in (command.status if isinstance(command.status, tuple) else [command.status]):
        text = done.stderr[-2000:].decode(errors="replace")
        sys.exit(f"{command.arguments} exited with {status:g}:\n{text}")
    return Cost(*cost)


def compare(commands, rounds=5):
    """Median costs by name. After a warm-up the commands take turns, so drift hits all alike."""
    runs = {name: [] for name in commands}
    for turn in range(1 + rounds):
        for name, command in commands.items():
            if turn == 1 or not command.once:
                costs = [measure(command) for _ in range(command.repeats if turn else 1)]
                runs[name] += costs if turn else []
    return {
        name: Cost(*map(statistics.median, zip(*costs, strict=True)))
        for name, costs in runs.items()
    }


def print_costs(costs, peer):
    """What `compare` returned, with each time as a ratio to that of the one named `peer`."""
    print_table(
        ("Command", "Seconds", "CPU seconds", "Peak MiB", f"Ratio to {peer}"),
        [
            (name, *cost[:2], round(cost.mebibytes), cost.seconds / costs[peer].seconds)
            for name, cost in costs.items()
        ],
    )


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_verdicts(counts):
    """From counts by whether a run dies, and the severity predicted. A miss ends the process."""
    severities = ("error", "warning", "none")
    print_table(
        ("Under the emulator", *severities),
        [
            (label, *(counts[dies, each] for each in severities))
            for dies, label in ((True, "dies"), (False, "runs"))
        ],
    )
    if counts[False, "error"] or counts[True, "none"]:
        sys.exit("There is a false error, or a failure that nothing predicted.")


def machine():
    """The hardware and software, in a line."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(models, platform.machine())}, {len(os.sched_getaffinity(0))} cores, "
        f"{' '.join(platform.libc_ver())}, Python {platform.python_version()}"
    )
