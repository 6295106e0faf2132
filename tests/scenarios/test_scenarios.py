"""Every scenario in sample_libs/: the real thing and gpuprobe both do what it says."""

import json
from fnmatch import fnmatch

import pytest

from sample_libs import scenario
from tests.support.environments import environment
from tests.support.programs import require

TWINS = [scenario.read(name, kind) for name in scenario.names() for kind in scenario.TWINS]


def _case(twin):
    marks = [pytest.mark.real] if twin.environment else []
    return pytest.param(twin, id=f"{twin.name}-{twin.kind}", marks=marks)


def _matches(finding, expected):
    words = f"{finding['message']}\n{finding['fix']}"
    return (
        (finding["rule"], finding["severity"]) == (expected["rule"], expected["severity"])
        and finding["subject"] == expected.get("subject", finding["subject"])
        and fnmatch(finding["file"] or "", "*" + expected.get("file", ""))
        and all(text in words for text in expected.get("mentions", ()))
    )


@pytest.mark.parametrize("twin", [_case(each) for each in TWINS])
def test_twin(twin, tmp_path):
    for program in ("gcc", *twin.programs):
        require(program)
    folder, tools = tmp_path / twin.kind, twin.environment and environment(twin.environment)
    twin.build(folder, tools)

    if twin.real:
        failure = twin.run_real(folder, tools)
        assert twin.says in failure if twin.says else not failure, failure

    done = twin.run_gpuprobe(folder, "--format=json", tools=tools, capture_output=True, text=True)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    findings = json.loads(done.stdout)["findings"]
    grave = [each for each in findings if each["severity"] != "note"]
    if twin.says and any(action["shell"] for each in grave for action in each["actions"]):
        assert twin.steps or twin.untried, "it has a repair: give its `steps`, for test_repairs.py"
    shown = json.dumps([{**each, "details": "..."} for each in findings], indent=1)
    for expected in twin.findings:
        found = next((each for each in findings if _matches(each, expected)), None)
        assert found, f"no finding is {expected}:\n{shown}"
        findings.remove(found)
    of_broken = {each["rule"] for each in scenario.read(twin.name, "broken").findings}
    assert not [e for e in findings if e["severity"] != "note" or e["rule"] in of_broken], shown
    assert done.returncode == any(each["severity"] == "error" for each in twin.findings)


@pytest.mark.parametrize("name", scenario.names())
def test_scenario_is_whole(name):
    broken, healthy = (scenario.read(name, kind) for kind in scenario.TWINS)

    assert broken.findings
    assert all(each["severity"] != "error" for each in healthy.findings)
    assert bool(broken.real and broken.says) != bool(broken.unconfirmed)
    assert not healthy.says
    for expected in broken.findings + healthy.findings:
        assert set(expected) <= {"rule", "severity", "subject", "file", "mentions"}
