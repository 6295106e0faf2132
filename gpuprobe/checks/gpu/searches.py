"""What the rules about a failed search for the driver share."""

import os

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import Action
from gpuprobe.gpu.records import DriverConsumer, DriverSearch
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import Driver


def describe_search(
    rule: Rule, search: DriverSearch, driver: Driver | None, cause: str, fix: Action
) -> Diagnostic:
    """The file at fault is the one that the search ends at, or else the one that searches."""
    consumer = search.consumers[0]
    file = os.path.basename(consumer.file) or consumer.chain[-1]
    user = f"which {file} opens by name" if consumer.by_name else f"for {file}"
    evidence = [("needs", f"{search.name}, {user}"), ("but", cause)]
    if consumer.loaded_by_other:
        evidence.append(("unless", "another library has loaded the driver before"))
    evidence.append(("loaded", " → ".join(consumer.chain)))
    details = {
        "files": sorted({each.file for each in search.consumers if each.file}),
        "chain": list(consumer.chain),
        "found": search.path or None,
        "via": search.via and str(search.via),
        "searched": [{"folder": each.folder, "via": str(each.via)} for each in search.searched],
    }
    severity, path = _severity(search, driver), search.path or consumer.file
    message = f"{describe_need(consumer, search.name)}, but {cause}"
    found = Diagnostic(rule, severity, path, search.name, message, [fix], details, evidence)
    return with_runtime(found, search)


def with_runtime(diagnostic: Diagnostic, search: DriverSearch) -> Diagnostic:
    if search.container is None:
        return diagnostic
    from gpuprobe.checks.containers.searches import in_container

    return in_container(diagnostic, search)


def describe_need(consumer: DriverConsumer, name: str) -> str:
    file = os.path.basename(consumer.file) or consumer.chain[-1]
    return f"{file} opens {name} by name" if consumer.by_name else f"{file} needs {name}"


def _severity(search: DriverSearch, driver: Driver | None) -> Severity:
    consumer = search.consumers[0]
    if consumer.secondary:
        return Severity.NOTE
    if driver is None:
        return Severity.WARNING if search.built_in else Severity.NOTE
    return Severity.WARNING if consumer.loaded_by_other or consumer.tried else Severity.ERROR
