"""A missing extra is one line, with the command that adds it."""

import socket
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from gpuprobe.cli import main

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("extra", "module", "path"),
    [("online", "uv", "r.txt"), ("registry", "oras.provider", "docker://{}:{}/app")],
)
def test_the_command_installs_what_the_extra_does(extra, module, path, build, monkeypatch, capsys):
    monkeypatch.chdir(build.write("r.txt", "plain").parent)
    monkeypatch.setitem(sys.modules, module, None)
    names = " ".join(Requirement(each).name for each in PROJECT["optional-dependencies"][extra])

    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        assert main(["check", path.format(*own.getsockname())]) == 2

    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"extra `{extra}`; add it with `{sys.executable} -m pip install {names}`")
