"""Runs the script of `gpuprobe fix` as a user does, with a folder of wheels for an index."""

import csv
import os
import subprocess
import sys
import zipfile
from pathlib import Path

_WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n"


def pack(site, folder):
    """Makes a wheel of each distribution in a folder of packages."""
    folder.mkdir(parents=True, exist_ok=True)
    for info in Path(site).glob("*.dist-info"):
        recorded = [row[0] for row in csv.reader((info / "RECORD").read_text().splitlines())]
        names = [*recorded, *(f"{info.name}/{each}" for each in ("METADATA", "WHEEL", "RECORD"))]
        with zipfile.ZipFile(folder / f"{info.stem}-py3-none-any.whl", "w") as wheel:
            for name in names[:-2]:
                wheel.write(info.parent / name, name)
            wheel.writestr(names[-2], _WHEEL)
            wheel.writestr(names[-1], "".join(f"{name},,\n" for name in names))
    return folder


def installers(wheels):
    """The variables with which uv is found, and neither it nor pip asks a real index."""
    return {
        "PATH": f"{os.environ['PATH']}:{Path(sys.executable).parent}",
        "UV_OFFLINE": "1",
        "UV_FIND_LINKS": str(wheels),
        "UV_CACHE_DIR": str(wheels.with_name("uv-cache")),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
    }


def after(plan, command, **variables):
    """What a shell prints that runs a plan's steps and then a command; "" where that succeeds."""
    script = "\n".join([*(step.shell for step in plan.steps), command])
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(["sh", "-c", script], env=os.environ | variables, **options)
    return f"{done.stdout}status {done.returncode}" if done.returncode else ""
