"""`explain -` on what each broken sample really prints."""

import pytest

from gpuprobe.api.explain import explain_log
from sample_libs import scenario
from tests.support.environments import environment
from tests.support.programs import require

BROKEN = [scenario.read(name, "broken") for name in scenario.names()]
# These show in the words of a commoner rule, so a message alone can only list them as possible.
IN_BORROWED_WORDS = {
    "component-version",
    "driver-missing",
    "driver-unreachable",
    "file-conflict",
    "load-order",
    "page-size",
    "wrong-architecture",
}


def _case(twin):
    return pytest.param(twin, id=twin.name, marks=[pytest.mark.real] if twin.environment else [])


@pytest.mark.parametrize("twin", [_case(each) for each in BROKEN if each.says])
def test_the_real_output_leads_to_the_rule(twin, tmp_path):
    for program in ("gcc", *twin.programs):
        require(program)
    folder, tools = tmp_path / twin.kind, twin.environment and environment(twin.environment)
    twin.build(folder, tools)
    output = twin.run_real(folder, tools)
    expected = {each["rule"] for each in twin.findings}

    diagnoses = explain_log(output)

    assert twin.says in output
    # Some samples fail silently, and `real` detects that and says so in words of its own.
    assert bool(diagnoses) is (twin.says not in twin.real), output
    for each in diagnoses:
        assert expected & {each.rule, *IN_BORROWED_WORDS.intersection(each.also)}, output
