"""Evaluates a condition such as "cuda>=12.8 brand=tesla,driver>=535,driver<536" on a host.

Spaces separate alternatives, and commas join the terms of one. Source: src/cli/dsl.c and
configure.c of NVIDIA/libnvidia-container.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import product

from gpuprobe.gpu.nvidia import drivers, toolkits
from gpuprobe.model.host import Driver, Gpu
from gpuprobe.model.version import Version
from gpuprobe.tables import table

_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TERM = re.compile(
    r"(cuda|driver|arch)(!=|[<>]=?|=)([0-9]{1,9}(?:\.[0-9]{1,9}){0,5})\.*|(brand)(!?=)([^<>=!].*)"
)
_Facts = Mapping[str, Version | str | None]


class Answer(Enum):
    """What the runtime makes of a condition."""

    MET = auto()
    UNMET = auto()
    INVALID = auto()
    UNKNOWN = auto()


def evaluate(condition: str, driver: Driver | None, gpus: Sequence[Gpu] | None) -> Answer:
    """Every GPU must pass. An answer holds for all that the host may be."""
    answers = set()
    for gpu in dict.fromkeys(gpus or [Gpu("sm_")]):  # One of which nothing is known.
        possible = {_evaluate(condition, facts) for facts in _possible(driver or Driver(), gpu)}
        answers.add(possible.pop() if len(possible) == 1 else Answer.UNKNOWN)
    order = (Answer.INVALID, Answer.UNMET, Answer.UNKNOWN, Answer.MET)
    return next(each for each in order if each in answers)


def alternatives(condition: str) -> list[list[str]]:
    return [list(filter(None, each.split(","))) for each in condition.split(" ") if each]


def invalid_term(condition: str) -> str:
    terms = (term for each in alternatives(condition) for term in each)
    return next((term for term in terms if not _TERM.fullmatch(term.lower())), "")


def _evaluate(condition: str, facts: _Facts) -> Answer:
    """From the left, and no further than needed: a bad term that is not reached does no harm."""
    answer, unsure = Answer.MET, False
    for terms in alternatives(condition):
        answer = Answer.MET
        for term in terms:
            if not (match := _TERM.fullmatch(term.lower())):
                return Answer.UNKNOWN if unsure or answer is Answer.UNKNOWN else Answer.INVALID
            key, comparison, value = filter(None, match.groups())
            if (fact := facts[key]) is None:
                answer = Answer.UNKNOWN
            elif not _COMPARISONS[comparison](fact, value if key == "brand" else Version(value)):
                answer = Answer.UNMET
                break
        if answer is Answer.MET:
            return answer
        unsure = unsure or answer is Answer.UNKNOWN
    return Answer.UNKNOWN if unsure else answer


def _possible(driver: Driver, gpu: Gpu) -> Iterator[_Facts]:
    version, levels = driver.kernel_version or driver.version, [drivers.level(driver)]
    if driver.cuda is None and drivers.is_beyond_tables(driver):
        levels = [toolkits.releases()[-1].version, Version("999")]
    if version and "." not in version.text:  # A bare branch stands for its newest release.
        version = Version(f"{version}.999")
    arch = Version("{}.{}".format(*divmod(gpu.capability, 10))) if gpu.capability else None
    for cuda, brand in product(levels, _brands(gpu.name)):
        yield {"cuda": cuda, "driver": version, "arch": arch, "brand": brand}


def _brands(name: str) -> list[str]:
    listed: Mapping[str, list[str]] = table("runtimes/nvidia.toml")["brands"]
    return next(each for pattern, each in listed.items() if re.search(pattern, name.lower()))
