"""Ten times as much of one thing may cost no more than eleven times as much."""

import tempfile

from benchmarks import shapes
from benchmarks.harness import GPUPROBE, Command, compare, print_table
from tests.support.builder import Builder

BOUND = 11
# Each is so large that start-up is the lesser part of the cost at ten times.
SIZES = {
    shapes.files: 5_000,
    shapes.libraries: 100,
    shapes.modules: 200,
    shapes.symbols: 10_000,
    shapes.hosts: 500,
    shapes.hosts_that_load_differently: 10,
}
BROKEN_SIZES = {
    shapes.missing_libraries: 500,
    shapes.gone_files: 1_000,
    shapes.failing_modules: 100,
    shapes.failing_modules_of_one_name: 100,
    shapes.failing_packages: 50,
    shapes.undefined_symbols: 4_000,
}


def table(rounds):
    """Whether every shape keeps the bound."""
    lines, met = [], []
    for shape, count in {**SIZES, **BROKEN_SIZES}.items():
        commands, status = {}, int(shape in BROKEN_SIZES)
        with tempfile.TemporaryDirectory() as folder:
            for size in (count, 10 * count):
                flags = shape(Builder(f"{folder}/{size}"), size) or ()
                arguments = ["check", f"{folder}/{size}", *flags]
                commands[size] = Command([GPUPROBE, *arguments], status)
            once, tenfold = compare(commands, rounds).values()
        met.append(tenfold.seconds <= BOUND * once.seconds)
        lines.append(
            (
                *(shape.__name__.replace("_", " "), f"{count:,}", once.seconds, tenfold.seconds),
                *(tenfold.seconds / once.seconds, tenfold.cpu_seconds / once.cpu_seconds),
                *(round(tenfold.mebibytes), "yes" if met[-1] else "NO"),
            )
        )
    header = ("Ten times the", "From", "Seconds", "At ten times", "Ratio", "Ratio of CPU time")
    print_table((*header, "Peak MiB", f"At most {BOUND}"), lines)
    return all(met)
