"""The examples of commands.md, ci.md and api.md, run in a folder that holds what they name."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

import gpuprobe
from gpuprobe.cli import main
from gpuprobe.cli.dispatch import COMMANDS
from gpuprobe.policy.privacy import VARIABLES
from tests.support import cuda, images
from tests.support.builder import Builder
from tests.support.environments import environment
from tests.support.programs import require

ROOT = Path(__file__).parents[2]
PAGES = {page: (ROOT / "docs" / page).read_text() for page in ("commands.md", "ci.md", "api.md")}
REPOSITORY = "git+https://github.com/OWNER/gpuprobe"
FLEET = {
    "a100-1": {"cpu": "haswell", "driver": "580.65.06", "gpus": ["A100"]},
    "a100-2": {"cpu": "haswell", "driver": "580.65.06", "gpus": ["A100"]},
    "h100": {"cpu": "x86-64-v4", "driver": "580.65.06", "gpus": ["H100"]},
}
# Each runs its command on this machine.
STAND_INS = {
    "ssh": 'shift; exec "$@"',
    "srun": 'while [ "$1" != gpuprobe ]; do shift; done; exec "$@"',
    "docker": 'cp saved.tar "$4"',
    "sinfo": "echo gpu1",
}


def blocks(language, installing=False):
    return [
        pytest.param(token.content, id=f"{page}:{token.map[0] + 1}")
        for page, text in PAGES.items()
        for token in MarkdownIt().parse(text)
        if token.type == "fence" and token.info == language
        if (REPOSITORY in token.content) is installing
    ]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    build = Builder(tmp_path_factory.mktemp("examples"))

    def kernels(folder, targets):
        runtime = cuda.runtime(build, "13.0", f"{folder}/lib")
        source = cuda.section(targets) + "int launch_kernel(int n) { return n; }"
        path = f"{folder}/lib/libkernels.so"
        return build.library(path, source, needs=[runtime], runpath="$ORIGIN")

    kernels("result", "sm_75 sm_80 sm_90")
    kernels("next", "sm_80 sm_90")
    build.library("broken/lib/libkernels.so", needs=[build.library("gone/libcublas.so.11")])
    shutil.rmtree(build.root / "gone")
    build.extension("venv/lib/python{}.{}/site-packages/kernels".format(*sys.version_info))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", build.root / "venv"], check=True)
    images.docker_save(build.root / "saved.tar", [images.python_layer()])
    for name, profile in FLEET.items():
        build.write(f"fleet/{name}.json", json.dumps(profile))
    build.write("t4.json", json.dumps({"cpu": "haswell", "driver": "535.216.03", "gpus": ["T4"]}))
    build.write("error.log", "ImportError: _C.so: undefined symbol: _ZN3c104cuda9SetDeviceEi\n")
    for name, script in STAND_INS.items():
        build.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    return build.root


@pytest.fixture
def folder(template, tmp_path, monkeypatch):
    folder = shutil.copytree(template, tmp_path / "work", symlinks=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{folder}/bin:{sys.prefix}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", str(folder / "venv"))
    return folder


def shell(script):
    return subprocess.run(["bash", "-ec", script], capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("script", blocks("sh"))
def test_commands_succeed(script, folder):
    done = shell(script)

    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("session", blocks("console"))
def test_output_is_as_shown(session, folder):
    """`...` stands for any text."""
    for exchange in re.split(r"(?m)^\$ ", session)[1:]:
        command, shown = exchange.split("\n", 1)
        done = shell(command)
        pattern = ".*".join(map(re.escape, re.sub(r"[0-9.]+ s\n", "... s\n", shown).split("...")))

        assert re.fullmatch(pattern, done.stdout + done.stderr, re.S), done.stdout + done.stderr


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs(code, folder):
    exec(code, {})


@pytest.mark.parametrize("settings", blocks("toml"))
def test_settings_are_taken(settings, folder, capsys):
    (folder / "pyproject.toml").write_text(settings)

    assert main(["check", "result"]) == 0
    assert "on 3 hosts" in capsys.readouterr().out


@pytest.mark.parametrize("baseline", blocks("json"))
def test_the_baseline_is_the_one_that_is_written(baseline, folder):
    gpuprobe.check("broken", write_baseline="baseline.json")

    assert json.loads((folder / "baseline.json").read_text()) == json.loads(baseline)


@pytest.mark.real
@pytest.mark.parametrize("script", blocks("sh", installing=True) + blocks("dockerfile", True))
def test_installing_leaves_the_environment_alone(script, folder, monkeypatch):
    require("git")
    before = sorted(folder.glob("venv/**/*"))
    for shown, local in {
        "RUN ": "",
        REPOSITORY: f"git+file://{ROOT}",
        "/tmp/gpuprobe": f"{folder}/own",
        "/opt/venv": "venv",
    }.items():
        script = script.replace(shown, local)

    done = shell(script)

    assert done.returncode == 0 and "PASS" in done.stdout, done.stdout + done.stderr
    assert sorted(folder.glob("venv/**/*")) == before


@pytest.mark.real
@pytest.mark.parametrize("workflow", blocks("yaml"))
def test_actionlint_accepts_the_workflow_and_the_action(workflow, build):
    """actionlint reads an action's metadata, but scripts only in a workflow."""
    action = yaml.safe_load(
        build.write("action.yml", (ROOT / "action.yml").read_text()).read_text()
    )
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {"runs-on": "ubuntu-24.04", "steps": action["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    build.write(".github/workflows/steps.yml", yaml.safe_dump(steps))
    build.write(".github/workflows/docs.yml", workflow.replace("OWNER/gpuprobe@main", "./"))
    (build.root / ".git").mkdir()

    command = [environment("actionlint") / "bin/actionlint", "-shellcheck", require("shellcheck")]
    done = subprocess.run(command, cwd=build.root, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, ""), done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_flag_is_documented(command, capsys):
    main([command, "--help"])
    flags = set(re.findall(r"--[a-z][a-z-]+", capsys.readouterr().out))

    assert f"\n## {command}\n" in PAGES["commands.md"]
    assert flags <= set(re.findall(r"--[a-z][a-z-]+", PAGES["commands.md"]))


def test_every_public_function_and_shown_variable_is_documented():
    for name in filter(str.islower, gpuprobe.__all__):
        assert callable(getattr(gpuprobe, name)) and f"`{name}(" in PAGES["api.md"]
    assert [name for name in VARIABLES if f"`{name}`" not in PAGES["commands.md"]] == []
