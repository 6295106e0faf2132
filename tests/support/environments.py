"""Real pip and conda-forge environments, built on demand and kept between runs.

They live in $GPUPROBE_ENVS, or else in ~/.cache/gpuprobe-envs, and are shared: treat them as
read-only. `python -m tests.support.environments NAME...` builds some ahead of time.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.programs import require


class Recipe(NamedTuple):
    """A conda-forge environment where `conda` is given, else a venv; then `pip` into it."""

    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()


RECIPES = {
    # pip must be set up with an index or a folder that has PyTorch's CPU builds.
    "torch-cpu": Recipe(pip=("torch==2.13.0+cpu", "numpy==1.26.4")),
    "torch-cuda": Recipe(pip=("torch==2.14.1", "torchvision==0.29.1")),
    "torch-1.4": Recipe(conda=("python=3.7", "pip"), pip=("torch==1.4.0", "numpy==1.21.6")),
    "conda": Recipe(
        conda=("python=3.12", "numpy=2.5", "scipy=1.18", "pytorch-cpu=2.13.0", "onednn=3.13")
    ),
    "science": Recipe(
        pip=(
            "onnxruntime~=1.24",
            "opencv-python-headless==5.0.0.93",
            "pandas~=3.0",
            "pyarrow==26.0.1",
            "scikit-learn~=1.8",
        )
    ),
    # NVIDIA's stubs, the runtime of CUDA 12.9, and the real user-mode driver 575.57.08.
    "cuda-driver": Recipe(
        conda=(
            "cuda-compat-impl=575.57.08",
            "cuda-cudart=12.9",
            "cuda-driver-dev_linux-64",
            "cuda-nvml-dev",
        )
    ),
    "hip": Recipe(conda=("hip-runtime-amd=6.3.3",)),
    "python-3.15": Recipe(conda=("python=3.15",)),
    "faiss": Recipe(pip=("faiss-cpu==1.9.0", "numpy==1.26.4")),
    # Wheels for CPUs of every level, with the CPU torch beside a NumPy that needs x86-64-v2.
    "wheels": Recipe(
        pip=(
            "cryptography==51.0.1",
            "duckdb==2.0.1",
            "jax==0.10.2",
            "lxml==6.2.1",
            "numpy==2.4.6",
            "onnxruntime==1.32.0",
            "opencv-python-headless==5.1.0.95",
            "orjson==3.13.0",
            "pandas==3.1.2",
            "pillow==13.0.0",
            "polars==2.2.0",
            "pyarrow==27.0.0",
            "tensorflow-cpu==2.22.0",
            "tokenizers==1.0.0",
            "torch==2.13.0+cpu",
        )
    ),
    "numpy": Recipe(pip=("numpy==2.4.6",)),
    "actionlint": Recipe(conda=("actionlint",)),
    "jax": Recipe(pip=("jax==0.10.2",)),
    "glibc-2.28": Recipe(conda=("sysroot_linux-64=2.28",)),
}


def home():
    folder = Path(os.environ.get("GPUPROBE_ENVS") or Path.home() / ".cache/gpuprobe-envs")
    folder.mkdir(parents=True, exist_ok=True)
    return folder.absolute()


def environment(name, recipe=None):
    """The folder of the environment that `RECIPES` names, or of one with a `recipe` of its own."""
    folder, recipe = home() / name, recipe or RECIPES[name]
    # Environments cannot be moved, so one is built in place and stamped once it is whole.
    stamp, wanted = home() / f"{name}.recipe", json.dumps(recipe._asdict())
    with open(home() / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder.is_dir() and stamp.exists() and stamp.read_text() == wanted):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            create(folder, recipe)
            stamp.write_text(wanted)
    return folder


def create(folder, recipe):
    """Builds an environment that is the caller's own, to break or delete."""
    if recipe.conda:
        channel = ("--override-channels", "--channel", "conda-forge")
        run(require("micromamba"), "create", "--yes", "--prefix", folder, *channel, *recipe.conda)
    else:
        run(sys.executable, "-m", "venv", folder)
    if recipe.pip:
        run(python_of(folder), "-m", "pip", "install", "--no-cache-dir", *recipe.pip)
    return folder


def python_of(folder):
    return Path(folder, "bin/python")


def site_packages(folder):
    # conda also links lib/python3.1 to lib/python3.12.
    (site,) = {path.resolve() for path in Path(folder).glob("lib/python3.*/site-packages")}
    return site


def run(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


if __name__ == "__main__":
    for each in sys.argv[1:] or RECIPES:
        print(environment(each), flush=True)
