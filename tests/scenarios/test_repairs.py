"""Each scenario that has a mechanical repair works once the script of `gpuprobe fix` is sourced."""

import json
from dataclasses import replace

import pytest

from sample_libs import scenario
from tests.support.environments import environment
from tests.support.programs import require
from tests.support.repairs import installers, pack

BROKEN = [scenario.read(name, "broken") for name in scenario.names()]


def _case(twin):
    return pytest.param(twin, id=twin.name, marks=[pytest.mark.real] if twin.environment else [])


def _index(twin, folder, tools):
    """The healthy twin's distributions, and those that the scenario's index.sh builds."""
    scenario.read(twin.name, "healthy").build(folder / "healthy", tools)
    if (scenario.ROOT / twin.name / "index.sh").exists():
        twin.build(folder / "index", tools, script="index.sh")
        pack(folder / "index/site", folder / "wheels")
    return pack(folder / "healthy/site", folder / "wheels")


@pytest.mark.parametrize("twin", [_case(each) for each in BROKEN if each.steps])
def test_one_round_mends_it(twin, tmp_path):
    for program in ("gcc", "patchelf", *twin.programs):
        require(program)
    folder, tools = tmp_path / "broken", twin.environment and environment(twin.environment)
    twin.build(folder, tools)
    wheels = _index(twin, tmp_path, tools) if "unverified" in twin.steps else tmp_path / "none"
    words, variables = twin.gpuprobe.replace("check", "fix", 1), installers(wheels)
    twin = replace(twin, gpuprobe=f"{words} --strict", variables=variables | twin.variables)

    plan = twin.run_gpuprobe(folder, "--format=json", tools=tools, capture_output=True, text=True)
    assert plan.returncode == 0, plan.stdout + plan.stderr
    steps = json.loads(plan.stdout)["steps"]
    assert ["verified" if each["verified"] else "unverified" for each in steps] == twin.steps
    assert twin.says in twin.run_real(folder, tools)

    twin.run_gpuprobe(folder, "--format=sh", "--output=fix.sh", tools=tools, check=True)
    assert not replace(twin, real=f". ./fix.sh\n{twin.real}").run_real(folder, tools), steps
