"""What `gpuprobe report` gathers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuprobe.model.machine import Machine
from gpuprobe.model.report import Report
from gpuprobe.model.requirements import Requirements


@dataclass(frozen=True)
class BugReport:
    """A machine with one build's check. No text in it holds the user's or the machine's name."""

    machine: Machine
    requirements: Requirements
    """Without `builds` where they could not be had; `report` then says why."""
    report: Report
    variables: Mapping[str, str] = field(hash=False)
    """Those that are set, of the few that bear on loading or on the GPU."""
