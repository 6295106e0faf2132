"""`cuda-mix`: two major versions of a toolkit in one process or one closure."""

import os
from collections.abc import Iterator, Sequence

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import Manual
from gpuprobe.gpu.records import Mix
from gpuprobe.model.finding import Rule, Severity


def judge_mixes(mixes: Sequence[Mix]) -> Iterator[Diagnostic]:
    for mix in mixes:
        if len({each.flavour for each in mix.members}) > 1:
            continue
        if mix.process:
            risk = "streams, handles and errors do not carry from one runtime to the other"
        else:
            risk = "where libraries share a name, both get the one that loads first"
        yield describe_mix(Rule.CUDA_MIX, mix, risk)


def describe_mix(rule: Rule, mix: Mix, risk: str) -> Diagnostic:
    members, first, last = mix.members, mix.members[0], mix.members[-1]
    where = "one process" if mix.process else "the closure"
    named = [f"{m} ({os.path.basename(m.file)}, from {m.package})" for m in members]
    fix = f"use a build of {last.package} for {first}, "
    fix += f"or one of {first.package} for {last}"
    fix += "" if mix.process else "; give both the same cudaPackages"
    subject = " and ".join(sorted(map(str, members)))
    message = f"{' and '.join(named)} meet in {where}: {risk}"
    toolkits = [{"toolkit": str(m), "file": m.file, "brought_by": m.package} for m in members]
    details = {"files": [each.file for each in members], "toolkits": toolkits}
    lines = [("and" if index else "has", text) for index, text in enumerate(named)]
    lines.append(("but", f"they meet in {where}, and {risk}"))
    fixes = [Manual(fix)]
    return Diagnostic(rule, Severity.WARNING, last.file, subject, message, fixes, details, lines)
