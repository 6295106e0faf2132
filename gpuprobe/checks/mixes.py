"""`cuda-mix` and `cuda-rocm-mix`: two toolkits in one process or one closure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from gpuprobe.cuda.records import Mix
from gpuprobe.model.finding import Finding, Rule, Severity


def judge_mixes(mixes: Sequence[Mix]) -> Iterator[Finding]:
    for members, process in mixes:
        vendors = len({each.flavour for each in members}) > 1
        where = "one process" if process else "the closure"
        first, last = members[0], members[-1]
        if vendors:
            risk = "a framework runs on one vendor's GPUs only"
        elif process:
            risk = "streams, handles and errors do not carry from one runtime to the other"
        else:
            risk = "whichever library of a name loads first serves both"
        labels = [each.label for each in members]
        told = [f"{m.label} ({os.path.basename(m.file)}, from {m.brought_by})" for m in members]
        yield Finding(
            Rule.CUDA_ROCM_MIX if vendors else Rule.CUDA_MIX,
            Severity.WARNING,
            last.file,
            " and ".join(sorted(labels)),
            f"{' and '.join(told)} meet in {where}: {risk}",
            f"use a build of {last.brought_by} for {first.label}, or one of {first.brought_by} "
            f"for {last.label}" + ("" if process else "; give both the same cudaPackages"),
            {
                "files": [each.file for each in members],
                "toolkits": [
                    {"toolkit": each.label, "file": each.file, "brought_by": each.brought_by}
                    for each in members
                ],
            },
            (
                *(("has" if not index else "and", text) for index, text in enumerate(told)),
                ("but", f"they meet in {where}, and {risk}"),
            ),
        )
