"""`undefined-symbol` for a driver that is not at hand, by the release of each function."""

import os
from collections.abc import Iterator

from gpuprobe.checks.diagnostic import Diagnostic, Result, Symptoms
from gpuprobe.fixes.actions import Manual
from gpuprobe.gpu.nvidia import drivers
from gpuprobe.model.cuda import Cause, CudaNeeds, DriverNeed
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.host import Driver
from gpuprobe.model.importance import Importance
from gpuprobe.model.phrases import some


def judge_functions(needs: CudaNeeds, driver: Driver) -> Iterator[Result]:
    linked = [each for each in needs.drivers if each.cause is Cause.FUNCTION]
    if unknown := sorted({name for n in linked if n.minimum is None for name in n.functions}):
        what = f"whether the driver has {some(unknown, 3)}"
        yield NotChecked(what, "gpuprobe's table of its functions does not say")
    if failing := [each for each in linked if drivers.satisfies(driver, each) is False]:
        yield _undefined(failing, driver)


def _severity(need: DriverNeed) -> Severity:
    fatal = need.standing is Importance.REQUIRED and not need.lazy
    return Severity.ERROR if fatal else Severity.WARNING


def _undefined(failing: list[DriverNeed], driver: Driver) -> Diagnostic:
    """Led by the newest function among the gravest."""
    failing.sort(key=lambda each: each.cuda, reverse=True)
    failing.sort(key=lambda each: (_severity(each).rank, each.lazy))
    need, has = failing[0], drivers.describe(driver)
    names = list(dict.fromkeys(name for each in failing for name in each.functions))
    own = [name for each in failing if each.file == need.file for name in each.functions]
    enough = max(filter(None, (each.minimum for each in failing)))
    state = f"{names[0]} came with driver {need.minimum} (CUDA {need.cuda}), and the host has {has}"
    message = f"{os.path.basename(need.file)} needs {some(own, 1)} from libcuda, but {state}"
    if need.lazy:
        message += "; it is bound lazily, so only calling it fails"
    level = drivers.level(driver)
    return Diagnostic(
        Rule.UNDEFINED_SYMBOL,
        _severity(need),
        need.file,
        names[0],
        message,
        [
            Manual(f"upgrade the driver to {enough} or newer"),
            Manual(f"use a build for CUDA {level} or older" if level else "use an older build"),
        ],
        {
            "files": sorted({each.file for each in failing}),
            "symbols": [{"mangled": name, "demangled": name, "version": None} for name in names],
            "cause": "absent",
            "binding": "lazy" if need.lazy else "immediate",
            "library": None,
            "near_misses": [],
            "working_copy": None,
            "minimum_driver": str(enough),
        },
        (("needs", some(own, 4)), ("but", state)),
        symptoms=Symptoms(undefined=names),
    )
