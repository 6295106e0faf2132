"""The explanations of rules, for a terminal and as the docs' page."""

import itertools
import textwrap
from collections.abc import Iterable, Sequence

from gpuprobe.model.explanation import Explanation
from gpuprobe.report.escape import code_block
from gpuprobe.report.style import PLAIN, Style

_WIDTH = 100
_PREFACE = """\
# Rules

<!-- Made by `gpuprobe explain --format markdown` from gpuprobe/explanations/. Edit it there. -->

An **error** says that this will fail on that host. A **warning** says that it fails only if
something optional is used or on another host, or that the evidence is short of proof. A **note** is
context. `gpuprobe explain RULE` prints a section of this page, and `gpuprobe explain -` finds the
rule for a pasted error."""


def index_text(rules: Sequence[Explanation], style: Style = PLAIN) -> str:
    width = max(len(each.rule) for each in rules)
    blocks = []
    for family, members in itertools.groupby(rules, lambda each: each.family):
        rows = (style.paragraph(each.summary, f"  {each.rule:{width}}  ") for each in members)
        blocks.append("\n".join([style.paint(family, "bold"), *rows]))
    more = "`gpuprobe explain RULE` says more. `gpuprobe explain -` reads a pasted error."
    return "\n\n".join([*blocks, style.paragraph(more)])


def rule_text(rule: Explanation, style: Style = PLAIN) -> str:
    prose = style._replace(width=min(style.width or _WIDTH, _WIDTH)).paragraph
    sections = {
        "Severity": [prose(rule.severity, "  ")],
        "What you may have seen": [style.paragraph(e, "  ", indent="    ") for e in rule.messages],
        "Likely causes": [prose(each, "  - ") for each in rule.causes],
        "Fixes": [prose(each, "  - ") for each in rule.fixes],
        "Run next": [f"  {command}" for command in rule.commands],
    }
    heading = style.paragraph(rule.summary, f"{rule.rule}: ", lead_tone="bold", indent="  ")
    blocks = [
        "\n".join([style.paint(title, "bold"), *lines])
        for title, lines in sections.items()
        if lines
    ]
    return "\n\n".join([heading, prose(rule.meaning), *blocks])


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


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(_wrapped(item, "- ") for item in items)


def _wrapped(text: str, start: str = "") -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=start,
        subsequent_indent=" " * len(start),
        break_long_words=False,
        break_on_hyphens=False,
    )
