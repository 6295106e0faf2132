"""A bug report, as Markdown."""

from collections.abc import Mapping

from gpuprobe import __version__
from gpuprobe.model.bug_report import BugReport
from gpuprobe.report import host, markdown, requirements
from gpuprobe.report.table import Cell, Table, markdown_table


def render_bug_report(gathered: BugReport) -> str:
    """The Markdown that `gpuprobe report` prints."""
    sections = {
        "Host": host.as_markdown(gathered.machine),
        "Variables": _variables(gathered.variables),
        "Requirements": requirements.as_markdown(gathered.requirements),
        "Findings": markdown.body(gathered.report),
    }
    if not gathered.requirements.builds:
        del sections["Requirements"]
    blocks = [f"### gpuprobe {__version__}: {gathered.report.verdict.upper()}"]
    blocks += (f"#### {title}\n\n{text.rstrip()}" for title, text in sections.items())
    return "\n\n".join(blocks) + "\n"


def _variables(variables: Mapping[str, str]) -> str:
    if not variables:
        return "None of those that bear on loading or on the GPU is set."
    rows = [
        [Cell(name, is_name=True), Cell(value, is_name=True) if value else Cell("set, and empty")]
        for name, value in variables.items()
    ]
    return markdown_table(Table(("variable", "value"), rows))
