"""What `gpuprobe explain -` found in a log."""

from collections.abc import Sequence

from gpuprobe.model.explanation import Diagnosis
from gpuprobe.report.style import PLAIN, Style
from gpuprobe.report.text import labelled, under

_NOTHING = (
    "Nothing in it is recognised as a loader, CUDA or signal error.",
    "`gpuprobe check PATH` looks at the build itself, and `gpuprobe explain` lists the rules.",
)


def diagnoses_text(diagnoses: Sequence[Diagnosis], style: Style = PLAIN) -> str:
    if not diagnoses:
        return "\n".join(map(style.paragraph, _NOTHING))
    return "\n\n".join(_text(each, style) for each in diagnoses)


def _text(diagnosis: Diagnosis, style: Style) -> str:
    first = diagnosis.sightings[0]
    means = [each.means for each in diagnosis.sightings]
    if diagnosis.more:
        means.append("The log holds more of the kind.")
    lines = [
        ("saw", first.text),
        *under("means", means),
        *under("likely", diagnosis.causes),
        *under("next", [*diagnosis.commands, f"gpuprobe explain {diagnosis.rule}"]),
    ]
    if diagnosis.also:
        lines.append(("also", f"the same words can come from {', '.join(diagnosis.also)}"))
    heading = style.paint(f"error[{diagnosis.rule}]", "error")
    return f"{heading} line {first.line:,}\n{labelled(lines, style, diagnosis.commands)}"
