"""The formats of a report. Each is the module of its name here, imported when it is used."""

import importlib

from gpuprobe.model.errors import InputError
from gpuprobe.model.report import Report

FORMATS = ("text", "json", "markdown", "sarif", "junit", "github")


def render(report: Report, format: str = "text", *, colour: bool = False) -> str:
    """The report as `gpuprobe check --format` writes it."""
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    module = importlib.import_module(f"gpuprobe.report.{format}")
    text: str = module.render(report, colour) if format == "text" else module.render(report)
    return text
