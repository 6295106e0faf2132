"""Every rule, and when it runs. A rule's module is imported only for a stage that is reached."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import StrEnum
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from gpuprobe.model.finding import Rule


class Stage(StrEnum):
    """What a rule is given. The value names the function of its module that takes it."""

    FAILURES = "diagnose"
    """The loader's failures, where there are any."""
    BUILD = "detect"
    """Every resolution, healthy or not."""
    CPU = "judge_cpu"
    GPU = "judge_gpu"
    MACHINE = "judge_machine"
    """This machine, for `gpuprobe host`."""
    IMPORT = "judge_import"
    """A real import."""


class RuleSpec(NamedTuple):
    """Where a rule lives: in `checks/FAMILY/`, in the module that is named after its id."""

    rule: Rule
    family: str
    stages: tuple[Stage, ...]

    def module(self) -> ModuleType:
        return import_module(f"gpuprobe.checks.{self.family}.{self.rule.name.lower()}")


RULES = (
    RuleSpec(Rule.FLAVOUR_MISMATCH, "loading", (Stage.FAILURES, Stage.BUILD)),
    RuleSpec(Rule.MISSING_LIBRARY, "loading", (Stage.FAILURES,)),
    RuleSpec(Rule.UNDEFINED_SYMBOL, "loading", (Stage.FAILURES,)),
    RuleSpec(Rule.MISSING_VERSION, "loading", (Stage.FAILURES,)),
    RuleSpec(Rule.BAD_ELF, "loading", (Stage.FAILURES,)),
    RuleSpec(Rule.WRONG_ARCHITECTURE, "loading", (Stage.FAILURES,)),
    RuleSpec(Rule.PYTHON_ABI, "loading", (Stage.FAILURES,)),
    RuleSpec(Rule.EXEC_STACK, "loading", (Stage.FAILURES,)),
    RuleSpec(Rule.LOAD_ORDER, "loading", (Stage.BUILD,)),
    RuleSpec(Rule.STATIC_TLS, "loading", (Stage.BUILD,)),
    RuleSpec(Rule.FILE_CONFLICT, "loading", (Stage.BUILD,)),
    RuleSpec(Rule.CLOSURE_BLOAT, "loading", (Stage.BUILD,)),
    RuleSpec(Rule.IMPORT_FAILED, "loading", (Stage.IMPORT,)),
)
"""In the order in which they run."""


def functions(stage: Stage) -> Iterator[Callable[..., Any]]:
    """Each rule's function for a stage."""
    return (getattr(spec.module(), stage) for spec in RULES if stage in spec.stages)
