"""Whole checks that need no compiler: psutil, a dependency, lends its extension module."""

import json
import shutil
from pathlib import Path

import psutil
import pytest

from gpuprobe.cli import main
from tests.support.oracles import import_error

BREAKS = {
    None: lambda file: None,
    "bad-elf": lambda file: file.write_bytes(b""),
    "python-abi": lambda file: file.rename(file.with_name("_psutil_linux.cpython-38-linux.so")),
    "missing-library": lambda file: _replace(file, b"libc.so.6\0", b"libq.so.6\0"),
    "undefined-symbol": lambda file: _replace(file, b"PyErr_Format\0", b"PyErr_Absent\0"),
}


def _replace(file, old, new):
    file.write_bytes(file.read_bytes().replace(old, new))


@pytest.mark.parametrize("rule", BREAKS)
def test_the_verdict_is_that_of_the_real_import(rule, tmp_path, capsys):
    package = shutil.copytree(Path(psutil.__file__).parent, tmp_path / "psutil")
    BREAKS[rule](*package.glob("_psutil_linux*.so"))

    status = main(["check", str(tmp_path), "--import", "psutil", "--format", "json"])

    findings = json.loads(capsys.readouterr().out)["findings"]
    assert [each["rule"] for each in findings] == ([rule] if rule else [])
    assert status == bool(import_error(tmp_path, "psutil")) == bool(rule)
