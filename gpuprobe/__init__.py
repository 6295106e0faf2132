"""Will this build load and run on that machine, and if not, exactly why?

>>> report = gpuprobe.check("result", gpus=["H100"], driver="580.65.06")
>>> [finding.message for finding in report.errors]
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gpuprobe.api.bug_report import bug_report as bug_report
    from gpuprobe.api.check import check as check
    from gpuprobe.api.diff import diff as diff
    from gpuprobe.api.explain import explain as explain
    from gpuprobe.api.explain import explain_log as explain_log
    from gpuprobe.api.explain import rules as rules
    from gpuprobe.api.fix import fix as fix
    from gpuprobe.api.host import check_host as check_host
    from gpuprobe.api.host import host_profile as host_profile
    from gpuprobe.api.host import probe_host as probe_host
    from gpuprobe.api.imports import check_imports as check_imports
    from gpuprobe.api.inquiry import tree as tree
    from gpuprobe.api.inquiry import why as why
    from gpuprobe.api.requires import requirements_document as requirements_document
    from gpuprobe.api.requires import requires as requires
    from gpuprobe.fixes.plan import Plan as Plan
    from gpuprobe.fixes.plan import Step as Step
    from gpuprobe.model.difference import Difference as Difference
    from gpuprobe.model.errors import GpuprobeError as GpuprobeError
    from gpuprobe.model.errors import InputError as InputError
    from gpuprobe.model.errors import LimitError as LimitError
    from gpuprobe.model.finding import Finding as Finding
    from gpuprobe.model.finding import NotChecked as NotChecked
    from gpuprobe.model.finding import Rule as Rule
    from gpuprobe.model.finding import Severity as Severity
    from gpuprobe.model.inquiry import SymbolStory as SymbolStory
    from gpuprobe.model.inquiry import TreeNode as TreeNode
    from gpuprobe.model.options import Options as Options
    from gpuprobe.model.report import Report as Report
    from gpuprobe.model.report import Verdict as Verdict
    from gpuprobe.model.requirements import Requirements as Requirements
    from gpuprobe.report.bug_report import render_bug_report as render_bug_report
    from gpuprobe.report.formats import render as render

# Each is imported when first used, so that a command pays only for what it needs.
_EXPORTS = {
    "bug_report": "api.bug_report",
    "check": "api.check",
    "fix": "api.fix",
    "Plan": "fixes.plan",
    "Step": "fixes.plan",
    "tree": "api.inquiry",
    "why": "api.inquiry",
    "SymbolStory": "model.inquiry",
    "TreeNode": "model.inquiry",
    "explain_log": "api.explain",
    "host_profile": "api.host",
    "rules": "api.explain",
    "check_host": "api.host",
    "check_imports": "api.imports",
    "explain": "api.explain",
    "probe_host": "api.host",
    "render": "report.formats",
    "render_bug_report": "report.bug_report",
    "requirements_document": "api.requires",
    "diff": "api.diff",
    "Difference": "model.difference",
    "requires": "api.requires",
    "Requirements": "model.requirements",
    "Finding": "model.finding",
    "GpuprobeError": "model.errors",
    "InputError": "model.errors",
    "LimitError": "model.errors",
    "NotChecked": "model.finding",
    "Options": "model.options",
    "Report": "model.report",
    "Rule": "model.finding",
    "Severity": "model.finding",
    "Verdict": "model.report",
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'gpuprobe' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"gpuprobe.{_EXPORTS[name]}"), name)
