"""Rule ids as people type them."""

from __future__ import annotations

from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import Rule
from gpuprobe.model.phrases import suggestion


def parse_rule(text: str) -> Rule:
    name = text.strip().lower().replace("_", "-")
    try:
        return Rule(name)
    except ValueError:
        hint = suggestion(name, Rule) or "; `gpuprobe explain` lists the rules"
        raise InputError(f"unknown rule {text[:100]!r}{hint}") from None
