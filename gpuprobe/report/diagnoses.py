"""What `gpuprobe explain -` found in a log."""

from collections.abc import Sequence

from gpuprobe.model.explanation import Diagnosis
from gpuprobe.report.colour import paint
from gpuprobe.report.text import labelled, under

_NOTHING = """\
Nothing in it is recognised as a loader, CUDA or signal error.
`gpuprobe check PATH` looks at the build itself, and `gpuprobe explain` lists the rules."""


def diagnoses_text(diagnoses: Sequence[Diagnosis], colour: bool = False) -> str:
    return "\n\n".join(_text(each, colour) for each in diagnoses) or _NOTHING


def _text(diagnosis: Diagnosis, colour: bool) -> str:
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
    heading = paint(f"error[{diagnosis.rule}]", "error", colour)
    return f"{heading} line {first.line:,}\n{labelled(lines, colour)}"
