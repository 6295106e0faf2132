"""The Nix files. They are evaluated against a stand-in, since nixpkgs is not at hand."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import gpuprobe
from tests.support.nix import REPOSITORY
from tests.support.programs import require

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
# A Nix user cannot add an extra with pip.
REQUIREMENTS = (*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["registry"])
DEPENDENCIES = sorted(Requirement(each).name for each in REQUIREMENTS)
STOCK = "pythonRemoveTestsDirHook pythonImportsCheckHook"


@pytest.fixture
def evaluate(nix):
    def run(expression, overlay, arguments=""):
        text = f"""
            let
              flake = (import {REPOSITORY}/flake.nix).outputs {{ self = flake; nixpkgs = null; }};
              overlays = [ flake.overlays.{overlay} ];
            in
            with import {Path(__file__).parent}/nixpkgs.nix {{ inherit overlays; {arguments} }};
            {expression}
        """
        names = json.dumps([each for each in DEPENDENCIES if each != "iced-x86"])
        command = ("nix-instantiate", "--eval", "--strict", "--json", "-E", text)
        done = nix.run(*command, PYTHON_PACKAGES=names)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_the_hook_passes_shellcheck():
    command = [require("shellcheck"), REPOSITORY / "nix/gpuprobe-hook.sh"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "file", [REPOSITORY / "flake.nix", *sorted(REPOSITORY.glob("nix/*.nix"))], ids=lambda f: f.name
)
def test_each_file_parses(nix, file):
    done = nix.run("nix-instantiate", "--parse", file)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("system", "left_out"), [("x86_64", []), ("aarch64", ["iced-x86"])])
def test_the_package_follows_pyproject(evaluate, system, left_out):
    version, dependencies, removed = evaluate(
        "with gpuprobe; [ version (map (each: each.pname) dependencies) pythonRemoveDeps ]",
        "default",
        f'system = "{system}-linux";',
    )

    assert version == gpuprobe.__version__
    assert (sorted(dependencies + removed), removed) == (DEPENDENCIES, left_out)


def test_the_default_overlay_offers_the_hook_and_changes_no_package(evaluate):
    markers, hooks = evaluate(
        "with python3Packages; [ gpuprobeHook.substitutions (buildPythonPackage { }).hooks ]",
        "default",
    )

    script = (REPOSITORY / "nix/gpuprobe-hook.sh").read_text()
    assert [name for name in markers if f"@{name}@" in script] == [
        "gpuprobe",
        "pythonCheckInterpreter",
        "pythonSitePackages",
    ]
    assert " ".join(each["pname"] for each in hooks) == STOCK


@pytest.mark.parametrize("builder", ["buildPythonPackage", "buildPythonApplication"])
@pytest.mark.parametrize(
    ("host", "carried"),
    [("x86_64-linux", "pythonImportsCheckHook"), ("aarch64-linux", "pythonRemoveTestsDirHook")],
)
def test_the_other_overlay_reaches_both_builders_in_cross_builds_too(
    evaluate, builder, host, carried
):
    hooks = evaluate(
        f"(python3Packages.{builder} {{ }}).hooks", "everywhere", f'crossSystem = "{host}";'
    )

    (hook,) = (each for each in hooks if each["pname"] == "gpuprobe-hook")
    assert hook["propagatedBuildInputs"] == [{"pname": carried}]
    assert hook["substitutions"]["pythonCheckInterpreter"] == f"python-for-{host}"
    assert hook["substitutions"]["gpuprobe"] == f"gpuprobe {STOCK}"
