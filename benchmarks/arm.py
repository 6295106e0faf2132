"""Predictions for real aarch64 wheels against qemu-aarch64: three cores, one with 64K pages.

python -m benchmarks.arm
"""

import sys
from collections import Counter

import gpuprobe
from benchmarks import harness
from tests.support.arm_root import LOTS, PYTHON, really, root, site

# a64fx has SVE, and neither RCPC nor the dot product.
HOSTS = (("cortex-a72", 4096), ("neoverse-n1", 65536), ("a64fx", 4096))
_MODULES = (
    "numpy scipy.linalg pyarrow duckdb polars cv2 faiss jaxlib.xla_client grpc PIL.Image lxml.etree"
    " cryptography.x509 orjson tokenizers"
)
CASES = [(lot, "torch") for lot in LOTS if lot != "wheels"]
CASES += [("wheels", module) for module in _MODULES.split()]


def predicted(lot, module, cpu, page_size):
    """The gravest finding of any rule: its severity, and what it names."""
    options = {"sysroot": root(), "python": PYTHON, "cpu": cpu, "page_size": page_size}
    for finding in gpuprobe.check(site(lot), imports=[module], **options).findings:
        if finding.severity != "note":
            name = finding.file.rpartition("/")[2]
            what = finding.details.get("instruction") or finding.rule
            return str(finding.severity), f"`{what.split()[0]}` in {name}"
    return "none", ""


def main():
    rows, counts = [], Counter()
    for lot, module in CASES:
        cells = []
        for host in HOSTS:
            real, (severity, named) = really(lot, module, *host), predicted(lot, module, *host)
            counts[real != "runs", severity] += 1
            quiet = (real, severity) == ("runs", "none")
            cells.append(real if quiet else f"{real}: {severity} {named}".strip())
        rows.append((f"`{module}`{lot.removeprefix('wheels').replace('torch-', ' ')}", *cells))
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    harness.print_table(("Import", *(f"{cpu}, {size >> 10}K" for cpu, size in HOSTS)), rows)
    harness.print_verdicts(counts)


if __name__ == "__main__":
    main()
