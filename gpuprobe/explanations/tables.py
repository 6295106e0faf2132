"""Reads rules.toml and messages.toml."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpuprobe.model.explanation import Explanation
from gpuprobe.model.finding import Rule
from gpuprobe.tables import table


class Message(NamedTuple):
    """A row of messages.toml, which describes the fields."""

    rule: str
    cues: Sequence[str]
    examples: Sequence[str]
    means: str
    pattern: str = ""
    causes: Sequence[str] = ()
    next: Sequence[str] = ()
    also: Sequence[str] = ()
    vague: bool = False


@functools.cache
def messages() -> tuple[Message, ...]:
    return tuple(Message(**row) for row in table("explanations/messages.toml")["message"])


@functools.cache
def explanations() -> Mapping[Rule, Explanation]:
    return {
        Rule(name): _explanation(name, row)
        for name, row in table("explanations/rules.toml").items()
    }


def _explanation(name: str, row: dict[str, Any]) -> Explanation:
    own = [text for each in messages() if each.rule == name for text in each.examples]
    shared = [each.examples[0] for each in messages() if name in each.also]
    return Explanation(
        Rule(name),
        row["family"],
        row["summary"],
        row["meaning"],
        row["severity"],
        tuple(own or shared),
        tuple(row["causes"]),
        tuple(row["fixes"]),
        tuple(row["next"]),
    )
