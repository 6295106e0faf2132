"""A Debian root for arm64 with real aarch64 wheels in it, and their imports under QEMU.

It is kept beside the other environments. An emulated import of torch takes half a minute, so each
outcome is kept too: delete `outcomes.json` in a lot's folder to run them again.
"""

import json
import sys
from pathlib import Path

from tests.support.emulator import outcome
from tests.support.environments import home, run
from tests.support.programs import require

PYTHON = "/usr/bin/python3.11"
_DEBIAN = "python3,libstdc++6,libgomp1"
_PLATFORMS = ("manylinux_2_34", "manylinux_2_28", "manylinux_2_27", "manylinux2014")
_FOR_TORCH = ("typing-extensions==4.15.0", "sympy==1.14.0", "mpmath==1.3.0")

# pip judges markers by the machine that it runs on, so each lot names its dependencies itself.
LOTS = {
    "torch-2.4.0": ("torch==2.4.0", *_FOR_TORCH),
    "torch-2.9.1": ("torch==2.9.1", *_FOR_TORCH),
    "torch-2.10.0": ("torch==2.10.0", *_FOR_TORCH),
    "wheels": (
        "cffi==2.0.0",
        "cryptography==51.0.1",
        "duckdb==2.0.1",
        "faiss-cpu==1.9.0",
        "grpcio==1.76.0",
        "jaxlib==0.10.2",
        "lxml==6.2.1",
        "ml-dtypes==0.5.4",
        "numpy==2.4.6",
        "opencv-python-headless==5.1.0.95",
        "orjson==3.13.0",
        "packaging==25.0",
        "pillow==13.0.0",
        "polars==2.2.0",
        "polars-runtime-32==2.2.0",
        "pyarrow==27.0.0",
        "scipy==1.16.3",
        "tokenizers==1.0.0",
        "typing-extensions==4.15.0",
    ),
}


def root():
    folder = home() / "arm64"
    if not (stamp := folder / ".whole").exists():
        extract = ("--variant=extract", "--architectures=arm64", f"--include={_DEBIAN}")
        run(require("mmdebstrap"), *extract, "bookworm", folder)
        stamp.touch()
    return folder


def site(lot):
    """The folder in the root that holds a lot's packages."""
    folder = root() / "opt" / lot / "site-packages"
    stamp, wanted = folder.with_name("recipe"), json.dumps(LOTS[lot])
    if not (stamp.exists() and stamp.read_text() == wanted):
        pip = (sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-deps", "--upgrade")
        target = ("--target", folder, "--only-binary=:all:", "--python-version=3.11")
        platforms = (f"--platform={each}_aarch64" for each in _PLATFORMS)
        run(*pip, "--no-compile", *target, *platforms, *LOTS[lot])
        folder.with_name("outcomes.json").unlink(missing_ok=True)
        stamp.write_text(wanted)
    return folder


def really(lot, module, cpu, page_size=4096):
    """How the import ends on an emulated core: "runs", "SIGILL" or "fails"."""
    kept, key = site(lot).with_name("outcomes.json"), f"{module} {cpu} {page_size}"
    outcomes = json.loads(kept.read_text()) if kept.exists() else {}
    if key not in outcomes:
        flags = ("-p", str(page_size), "-L", root())
        command = (*flags, Path(f"{root()}{PYTHON}"), "-c", f"import {module}")
        variables = {"PYTHONPATH": site(lot), "PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": 1}
        outcomes[key] = outcome(cpu, *command, machine="aarch64", **variables)
        kept.write_text(json.dumps(outcomes, indent=1))
    return outcomes[key]
