"""`component-version`: cuDNN or NCCL is older than the build's, or is of two releases."""

import os
from collections.abc import Iterator

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.fixes.actions import Action, EditLibraryPath, Manual
from gpuprobe.gpu.records import CudaFacts, Disagreement, Part
from gpuprobe.loader.records import Via
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.cuda import CUDNN, NCCL, Component
from gpuprobe.model.finding import NotChecked, Rule, Severity


def judge_components(facts: CudaFacts) -> Iterator[Result]:
    outdated: dict[tuple[str, str], list[Component]] = {}
    for each in facts.needs.components:
        if each.file is None:
            continue
        if each.built and each.loaded is None:
            yield NotChecked(f"{each.name}'s version", f"{os.path.basename(each.file)} shows none")
        elif each.outdated and not (each.name == NCCL and each.user in facts.lacking_nccl):
            outdated.setdefault((each.name, each.file), []).append(each)
    for (_, file), users in outdated.items():
        yield _outdated(file, users, dict(facts.origins).get(file))
    yield from map(_split_cudnn, facts.cudnn_parts)
    yield from map(_nccl_header, facts.nccl_headers)


def _outdated(file: str, users: list[Component], origin: Origin | None) -> Diagnostic:
    name, user, built, loaded, _ = max(users, key=lambda each: each.built or ())
    if name == CUDNN:
        severity, result = Severity.ERROR, "PyTorch and TensorFlow refuse an older cuDNN"
    else:
        severity, result = Severity.WARNING, "it has every symbol needed, but may lack features"
    if origin and origin.name and origin.installer in (Installer.PIP, Installer.CONDA):
        fix = f"upgrade {origin.name} to {built} or newer with {origin.installer}"
    else:
        fix = f"install {name} {built} or newer"
    fix += f"; or, if a newer copy is there, take {os.path.dirname(file)} off the search path"
    message = f"{os.path.basename(user)} was built against {name} {built}, but {loaded} loads"
    message += f": {result}"
    details = {"files": sorted(u.user for u in users), "built": str(built), "loaded": str(loaded)}
    return Diagnostic(Rule.COMPONENT_VERSION, severity, file, name, message, [Manual(fix)], details)


def _split_cudnn(split: Disagreement) -> Diagnostic:
    core = split.core
    proved = [each for each in split.others if each.version and core.version]
    other = (proved or split.others)[0]
    folder, home = os.path.dirname(other.file), os.path.dirname(core.file)
    if other.via is Via.LIBRARY_PATH:
        fix: Action = EditLibraryPath(folder, add=False)
    elif folder == home:
        fix = Manual("reinstall cuDNN, so that all its parts come from one release")
    else:
        fix = Manual(f"install one whole cuDNN in {home}, or take {folder} off the search path")
    message = (
        f"cuDNN's parts come from two {'releases' if proved else 'folders'}: {_named(core)} and "
        f"{_named(other)}; a mix fails with CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"
    )
    parts = (core, *split.others)
    versions = {each.file: each.version and str(each.version) for each in parts}
    details = {"files": [each.file for each in parts], "versions": versions}
    severity = Severity.ERROR if proved else Severity.WARNING
    return Diagnostic(Rule.COMPONENT_VERSION, severity, other.file, CUDNN, message, [fix], details)


def _named(part: Part) -> str:
    return f"{part.file} ({part.version})" if part.version else part.file


def _nccl_header(pair: Disagreement) -> Diagnostic:
    library, header = pair.core, pair.others[0]
    message = (
        f"nccl.h is from NCCL {header.version}, but {library.file} beside it is {library.version}: "
        "what is compiled against the one runs with the other"
    )
    fix = Manual("reinstall NCCL, so that its header and its library come from one release")
    files = [header.file, library.file]
    details = {"files": files, "header": str(header.version), "loaded": str(library.version)}
    return Diagnostic(
        Rule.COMPONENT_VERSION, Severity.WARNING, header.file, NCCL, message, [fix], details
    )
