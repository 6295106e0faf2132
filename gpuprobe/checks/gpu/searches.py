"""What the rules about a failed search for the driver share."""

from __future__ import annotations

import os
from typing import Any

from gpuprobe.cuda.records import DriverConsumer, DriverSearch
from gpuprobe.model.finding import Severity
from gpuprobe.model.host import Driver
from gpuprobe.model.importance import Importance


def asks(consumer: DriverConsumer, name: str) -> str:
    file = os.path.basename(consumer.file)
    return f"{file} opens {name} by name" if consumer.by_name else f"{file} needs {name}"


def details(search: DriverSearch) -> dict[str, Any]:
    return {
        "files": sorted({each.file for each in search.seekers}),
        "chain": list(search.seekers[0].chain),
        "found": search.path or None,
        "via": search.via and str(search.via),
        "searched": [{"folder": each.folder, "via": str(each.via)} for each in search.searched],
    }


def severity(search: DriverSearch, driver: Driver | None) -> Severity:
    consumer = search.seekers[0]
    if consumer.standing is Importance.SECONDARY:
        return Severity.NOTE
    if driver is None:
        return Severity.WARNING if search.built_in else Severity.NOTE
    return Severity.WARNING if consumer.helped else Severity.ERROR


def evidence(search: DriverSearch, but: str) -> tuple[tuple[str, str], ...]:
    consumer = search.seekers[0]
    file = os.path.basename(consumer.file)
    needs = f"{search.name}, " + (
        f"which {file} opens by name" if consumer.by_name else f"for {file}"
    )
    unless = [("unless", "another library has loaded the driver before")] if consumer.helped else []
    return (("needs", needs), ("but", but), *unless, ("loaded", " → ".join(consumer.chain)))
