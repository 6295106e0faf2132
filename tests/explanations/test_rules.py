from pathlib import Path

import pytest

from gpuprobe.api.explain import explain, explain_log, rules
from gpuprobe.explanations.tables import messages
from gpuprobe.model.finding import Rule
from gpuprobe.report.rules import page_markdown


@pytest.mark.parametrize("rule", Rule)
def test_every_rule_is_explained(rule):
    explanation = explain(rule)

    assert explanation.rule is rule
    assert all(vars(explanation).values())


def test_the_docs_are_those_of_the_tables():
    page = Path(__file__).parents[2] / "docs/rules.md"

    assert page.read_text() == page_markdown(rules()) + "\n", (
        "run: gpuprobe explain --format markdown --output docs/rules.md"
    )


@pytest.mark.parametrize("message", messages(), ids=lambda message: message.cues[0])
def test_each_quoted_message_leads_to_its_own_row(message):
    for example in message.examples:
        (diagnosis,) = explain_log(example)
        (sighting,) = diagnosis.sightings

        assert (diagnosis.rule, list(diagnosis.also)) == (message.rule, list(message.also))
        assert sighting.means.endswith(message.means.rpartition("}")[2])
        assert sighting.file or "{file}" not in message.means
        assert sighting.subject or not ("{subject}" in message.means or "{name}" in message.means)


def test_no_two_rows_share_a_cue():
    cues = [cue for message in messages() for cue in message.cues]

    assert len(cues) == len(set(cues))
