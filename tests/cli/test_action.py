"""action.yml: its scripts, run as GitHub runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import images
from tests.support.registry import server

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def run_step(step, scratch, **given):
    inputs = {name: given.get(name, each.get("default")) for name, each in ACTION["inputs"].items()}
    variables = {
        **{name: inputs[value.split()[1][len("inputs.") :]] for name, value in step["env"].items()},
        "RUNNER_TEMP": scratch,
        "GITHUB_ACTION_PATH": ROOT,
        "GITHUB_OUTPUT": scratch / "output",
        "GITHUB_STEP_SUMMARY": scratch / "summary",
    }
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture
def check(project, tmp_path):
    """The second step, with this environment in place of the one that the first installs."""
    (tmp_path / "gpuprobe").symlink_to(sys.prefix)
    return lambda **inputs: run_step(ACTION["runs"]["steps"][1], tmp_path, **inputs)


def test_a_failure_is_annotated_summarised_and_saved(check, project, tmp_path):
    done = check(paths="g*\n\nbad\n", sarif="out.sarif")

    assert done.returncode == 1
    assert done.stdout.startswith("::error file=bad/libtop.so,title=missing-library")
    assert "| `good` | PASS |" in (tmp_path / "summary").read_text()
    assert (tmp_path / "output").read_text() == "verdict=fail\n"
    assert len(json.loads((project / "out.sarif").read_text())["runs"][0]["results"]) == 1


@pytest.mark.parametrize(
    ("inputs", "status"),
    [
        ({"paths": "good", "strict": "True", "hosts": "nixos\n"}, 0),
        ({"paths": "bad", "args": "--ignore 'missing-library:*'\n--library-path ''"}, 0),
        ({"paths": "nothing-*"}, 2),
        ({"paths": "good", "baseline": "absent.json"}, 2),
        ({"paths": "good", "sarif": "absent/out.sarif"}, 2),
        ({"paths": "good", "args": "--also-write pdf=out"}, 2),
        ({"paths": "good", "args": "--also-write json"}, 2),
        ({"paths": "good", "strict": "yes please"}, 2),
        ({"paths": "good", "args": "--cpu 'unclosed"}, 2),
    ],
)
def test_inputs(check, inputs, status):
    assert check(**inputs).returncode == status


def test_an_image_is_fetched_once_for_every_format(check, project, tmp_path):
    files = {"bin/server": project / "bad/libtop.so"}
    made = images.Layout()
    top = made.image([images.base_layer(), images.layer(files)], "gzip", Cmd=["server"])

    def answer(request):
        digest = request.path.rpartition("/")[2].replace("latest", top["digest"])
        return 200, {}, made.files[f"blobs/{digest.replace(':', '/')}"]

    with server(answer) as (host, requests):
        done = check(paths=f"docker://{host}/app", sarif="out.sarif")

    assert done.returncode == 1 and "libleaf.so" in done.stdout, done.stderr
    assert "libleaf.so" in (tmp_path / "summary").read_text()
    assert "libleaf.so" in (project / "out.sarif").read_text()
    assert [each.path for each in requests].count("/v2/app/manifests/latest") == 1


def test_inputs_are_not_code(check, project):
    done = check(paths="$(touch ran)*", args="--cpu=`touch${IFS}ran`")

    assert done.returncode == 2 and not (project / "ran").exists()


@pytest.mark.real
def test_both_steps_from_nothing(project, tmp_path):
    inputs = {"paths": "bad", "install-with": sys.executable}

    done = [run_step(step, tmp_path, **inputs) for step in ACTION["runs"]["steps"]]

    assert [each.returncode for each in done] == [0, 1], done
    assert (tmp_path / "output").read_text() == "verdict=fail\n"
