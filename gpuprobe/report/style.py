"""How text is shown: its colour, its width, and how much of it."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from gpuprobe.report.escape import plain

_SGR = {
    "error": "1;31",
    "fail": "1;31",
    "unchecked": "1;33",
    "warning": "1;33",
    "note": "1;36",
    "pass": "1;32",
    "bold": "1",
    "dim": "2",
}


class Verbosity(StrEnum):
    """How much of a report is shown."""

    QUIET = "quiet"
    NORMAL = "normal"
    VERBOSE = "verbose"


class Style(NamedTuple):
    """The default is for a pipe or a file: no colour, and each sentence on one line."""

    colour: bool = False
    width: int | None = None
    verbosity: Verbosity = Verbosity.NORMAL

    @property
    def quiet(self) -> bool:
        return self.verbosity is Verbosity.QUIET

    def paint(self, text: str, tone: str) -> str:
        """`tone` is a severity, a verdict, "bold" or "dim". `text` is already escaped."""
        return f"\x1b[{_SGR[tone]}m{text}\x1b[0m" if self.colour and tone and text else text

    def paragraph(
        self,
        text: str,
        lead: str = "",
        *,
        tone: str = "",
        lead_tone: str = "",
        indent: str | None = None,
        commands: Collection[str] = (),
    ) -> str:
        """`text`, escaped and wrapped, after `lead`, which is already escaped.

        Further lines start with `indent`, by default as wide as `lead`.
        """
        indent = " " * len(lead) if indent is None else indent
        texts = [plain(text)]
        if self.width:
            from gpuprobe.report.wrapping import cells, wrap

            rooms = self.width - cells(lead), self.width - len(indent)
            # A break can bring to the start of a line what a CI runner obeys only there.
            texts = list(map(plain, wrap(texts[0], *rooms, list(map(plain, commands)))))
        first, *rest = texts
        word = lead.strip()
        start = lead.replace(word, self.paint(word, lead_tone), 1)
        lines = [start + self.paint(first, tone), *(indent + self.paint(e, tone) for e in rest)]
        return "\n".join(line.rstrip() for line in lines)


PLAIN = Style()
