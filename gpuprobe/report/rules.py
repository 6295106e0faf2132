"""The explanations of rules, for a terminal and as the docs' page."""

import itertools
import textwrap
from collections.abc import Iterable, Sequence

from gpuprobe.model.explanation import Explanation
from gpuprobe.report.colour import paint
from gpuprobe.report.escape import code_block

_WIDTH = 100
_PREFACE = """\
# Rules

<!-- Made by `gpuprobe explain --format markdown` from gpuprobe/explanations/. Edit it there. -->

An **error** says that this will fail on that host. A **warning** says that it fails only if
something optional is used or on another host, or that the evidence is short of proof. A **note** is
context. `gpuprobe explain RULE` prints a section of this page, and `gpuprobe explain -` finds the
rule for a pasted error."""


def index_text(rules: Sequence[Explanation], colour: bool = False) -> str:
    width = max(len(each.rule) for each in rules)
    blocks = []
    for family, members in itertools.groupby(rules, lambda each: each.family):
        rows = (f"  {each.rule:{width}}  {each.summary}" for each in members)
        blocks.append("\n".join([paint(family, "bold", colour), *rows]))
    blocks.append("`gpuprobe explain RULE` says more. `gpuprobe explain -` reads a pasted error.")
    return "\n\n".join(blocks)


def rule_text(rule: Explanation, colour: bool = False) -> str:
    sections = {
        "Severity": _wrapped(rule.severity, "  "),
        "What you may have seen": "\n".join(f"  {text}" for text in rule.messages),
        "Likely causes": _bullets(rule.causes, "  "),
        "Fixes": _bullets(rule.fixes, "  "),
        "Run next": "\n".join(f"  {command}" for command in rule.commands),
    }
    blocks = [f"{paint(rule.rule, 'bold', colour)}: {rule.summary}", _wrapped(rule.meaning)]
    blocks += (
        f"{paint(title, 'bold', colour)}\n{text}" for title, text in sections.items() if text
    )
    return "\n\n".join(blocks)


def page_markdown(rules: Sequence[Explanation]) -> str:
    rows = [f"| {each.family} | [{each.rule}](#{each.rule}) | {each.summary} |" for each in rules]
    index = "\n".join(["| Family | Rule | Meaning |", "|---|---|---|", *rows])
    return "\n\n".join([_PREFACE, index, *map(rule_markdown, rules)])


def rule_markdown(rule: Explanation) -> str:
    blocks = [
        f"## {rule.rule}",
        _wrapped(f"{rule.summary} {rule.meaning}"),
        _wrapped(f"**Severity.** {rule.severity}"),
        "**What you may have seen**",
        code_block("\n".join(rule.messages)),
        "**Likely causes**",
        _bullets(rule.causes),
        "**Fixes**",
        _bullets(rule.fixes),
        "**Run next:** " + ", ".join(f"`{command}`" for command in rule.commands),
    ]
    return "\n\n".join(blocks)


def _bullets(items: Iterable[str], indent: str = "") -> str:
    return "\n".join(_wrapped(item, f"{indent}- ") for item in items)


def _wrapped(text: str, start: str = "") -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=start,
        subsequent_indent=" " * len(start),
        break_long_words=False,
        break_on_hyphens=False,
    )
