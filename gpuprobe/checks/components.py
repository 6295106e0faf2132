"""`component-version`: cuDNN and NCCL against what the build was made with, and themselves."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gpuprobe.cuda.records import CudaFacts, Disagreement, Part
from gpuprobe.loader.records import Via
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.cuda import CUDNN, NCCL, Component
from gpuprobe.model.finding import Finding, NotChecked, Outcome, Rule, Severity


def judge_components(facts: CudaFacts) -> Iterator[Outcome]:
    outdated: dict[tuple[str, str], list[Component]] = {}
    for each in facts.needs.components:
        if each.name not in (CUDNN, NCCL) or each.file is None or each.static:
            continue
        if each.built and each.loaded is None:
            yield NotChecked(f"{each.name}'s version", f"{os.path.basename(each.file)} shows none")
        elif each.outdated and not (each.name == NCCL and each.user in facts.lacking_nccl):
            outdated.setdefault((each.name, each.file), []).append(each)
    for (_, file), users in outdated.items():
        yield _outdated(file, users, dict(facts.origins).get(file))
    yield from map(_split_cudnn, facts.cudnn_parts)
    yield from map(_nccl_header, facts.nccl_headers)


def _outdated(file: str, users: list[Component], origin: Origin | None) -> Finding:
    name, user, built, loaded, _ = max(users, key=lambda each: each.built or ())
    if name == CUDNN:
        severity, result = Severity.ERROR, "PyTorch and TensorFlow refuse an older cuDNN"
    else:
        severity, result = Severity.WARNING, "it has every symbol needed, but may lack features"
    if origin and origin.name and origin.installer in (Installer.PIP, Installer.CONDA):
        fix = f"upgrade {origin.name} to {built} or newer with {origin.installer}"
    else:
        fix = f"install {name} {built} or newer"
    return Finding(
        Rule.COMPONENT_VERSION,
        severity,
        file,
        name,
        f"{os.path.basename(user)} was built against {name} {built}, but {loaded} loads: {result}",
        f"{fix}; or, if a newer copy is there, take {os.path.dirname(file)} off the search path",
        {"files": sorted(each.user for each in users), "built": str(built), "loaded": str(loaded)},
    )


def _split_cudnn(split: Disagreement) -> Finding:
    core = split.core
    proved = [each for each in split.others if each.version and core.version]
    other = (proved or split.others)[0]
    folder = os.path.dirname(other.file)
    if other.via is Via.LIBRARY_PATH:
        fix = f"take {folder} off LD_LIBRARY_PATH"
    elif folder == os.path.dirname(core.file):
        fix = "reinstall cuDNN, so that all its parts are of one release"
    else:
        fix = f"install one whole cuDNN in {os.path.dirname(core.file)}, or remove that in {folder}"
    return Finding(
        Rule.COMPONENT_VERSION,
        Severity.ERROR if proved else Severity.WARNING,
        other.file,
        CUDNN,
        f"cuDNN's parts come from two {'releases' if proved else 'folders'}: {_told(core)} and "
        f"{_told(other)}; a mix fails with CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
        fix,
        {
            "files": [each.file for each in (core, *split.others)],
            "versions": {
                each.file: each.version and str(each.version) for each in (core, *split.others)
            },
        },
    )


def _told(part: Part) -> str:
    return f"{part.file} ({part.version})" if part.version else part.file


def _nccl_header(pair: Disagreement) -> Finding:
    library, header = pair.core, pair.others[0]
    return Finding(
        Rule.COMPONENT_VERSION,
        Severity.WARNING,
        header.file,
        NCCL,
        f"nccl.h is of NCCL {header.version}, but {library.file} beside it is {library.version}: "
        "what is compiled against the one runs with the other",
        "reinstall NCCL, so that its header and its library are of one release",
        {
            "files": [header.file, library.file],
            "header": str(header.version),
            "loaded": str(library.version),
        },
    )
