"""Only `fs`, `host` and the real import may touch the disk."""

import subprocess
from pathlib import Path

import pytest
from ruff.__main__ import find_ruff_bin

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ['open("a").close()\n', 'import os\n\nos.stat("a")\n'])
@pytest.mark.parametrize(("package", "status"), [("checks", 1), ("loader", 1), ("fs", 0)])
def test_ruff_refuses_a_disk_call_outside_fs(source, package, status):
    command = [find_ruff_bin(), "check", "--stdin-filename", f"gpuprobe/{package}/new.py"]
    done = subprocess.run(command, input=source, cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == status, done.stdout
