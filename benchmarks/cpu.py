"""Predictions of an illegal instruction against an emulator, and what they cost.

python -m benchmarks.cpu [accuracy] [speed]
"""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import gpuprobe
from benchmarks import harness
from benchmarks.harness import GPUPROBE, Command
from tests.support.emulator import CPUS, outcome
from tests.support.environments import environment, python_of

# Each with the modules to import; a path is a library to open.
CASES = {
    "wheels": "numpy duckdb pyarrow polars onnxruntime cv2 PIL.Image lxml.etree cryptography.x509"
    " orjson tokenizers pandas jax tensorflow torch",
    "conda": "lib/libdnnl.so",
    "faiss": "faiss",
    "torch-cpu": "numpy torch",
}


def really(folder, name, cpu):
    code = f"import ctypes; ctypes.CDLL('{folder / name}')" if "/" in name else f"import {name}"
    return outcome(cpu, python_of(folder), "-c", code, OPENBLAS_NUM_THREADS=1)


def predicted(folder, name, cpu):
    """The gravest `cpu-level` finding: its severity, and the package that it blames."""
    if "/" in name:
        report = gpuprobe.check(folder / name, cpu=cpu)
    else:
        report = gpuprobe.check(folder, cpu=cpu, imports=[name])
    for finding in report.findings:
        if finding.rule == "cpu-level" and finding.severity != "note":
            return str(finding.severity), finding.details["package"]
    return "none", ""


def accuracy():
    folders = {recipe: environment(recipe) for recipe in CASES}
    cases = [(recipe, name) for recipe, names in CASES.items() for name in names.split()]
    rows, counts = [], Counter()
    with ThreadPoolExecutor(2) as pool:
        outcomes = {
            (recipe, name, cpu): pool.submit(really, folders[recipe], name, cpu)
            for recipe, name in cases
            for cpu in CPUS
        }
        for recipe, name in cases:
            cells = []
            for cpu in CPUS:
                severity, package = predicted(folders[recipe], name, cpu)
                real = outcomes[recipe, name, cpu].result()
                counts[real != "runs", severity] += 1
                said = "" if severity == "none" and real == "runs" else f": {severity} {package}"
                cells.append(f"{real}{said}".strip())
            rows.append((f"`{name}`", recipe, *cells))
            print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    harness.print_table(("Import", "Environment", *CPUS), rows)
    harness.print_verdicts(counts)


def speed():
    for recipe in ("torch-cpu", "torch-cuda"):
        folder = environment(recipe)
        check = [GPUPROBE, "check", folder]
        commands = {
            "import torch": Command([python_of(folder), "-c", "import torch"]),
            "check --cpu x86-64-v4": Command([*check, "--cpu", "x86-64-v4"]),
            "check": Command(check),
            # Both hold a NumPy that needs more than the baseline.
            "check --cpu x86-64": Command([*check, "--cpu", "x86-64"], status=1),
        }
        print(f"{recipe}:\n")
        harness.print_costs(harness.compare(commands), "import torch")


if __name__ == "__main__":
    print(f"{harness.machine()}\n")
    for part in sys.argv[1:] or ("accuracy", "speed"):
        {"accuracy": accuracy, "speed": speed}[part]()
