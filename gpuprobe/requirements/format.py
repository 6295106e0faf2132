"""Format 1 of a requirements file.

A change of meaning needs a new `SCHEMA`. A new key is `omissible`: earlier files lack it, and
earlier releases refuse a file that has it.
"""

from __future__ import annotations

from typing import Any

from gpuprobe.cpu.features import FEATURES
from gpuprobe.formats.shapes import (
    COUNT,
    FLAG,
    TEXT,
    Shape,
    list_of,
    omissible,
    one_of,
    open_record,
    optional,
    record,
    spelled,
)
from gpuprobe.model import cpu, cuda, problems, requirements
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.finding import Finding, NotChecked, Rule, Severity
from gpuprobe.model.importance import Importance
from gpuprobe.model.version import Version
from gpuprobe.requirements import KIND, SCHEMA


def _arch(name: str) -> cuda.Arch:
    kind, _, target = name.partition("_")
    number = target.rstrip("af")
    return cuda.Arch(int(number), target[len(number) :], kind == "compute")


_TEXTS = list_of(TEXT)
_DOTTED = r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,5}"
_VERSION = spelled(_DOTTED, "a version", Version)
_ARCH = spelled("(?:sm|compute)_[0-9]{1,10}[af]?", "an architecture, such as sm_86", _arch)
_LEVEL = spelled("x86-64(?:-v[2-4])?", "a level, such as x86-64-v2")
_FEATURE = spelled("|".join(FEATURES), "a CPU feature that this gpuprobe knows")
_SUFFIX = spelled(r"\.[^./]+\.so", "an extension module's suffix")
_STANDING = one_of(Importance, Importance.REQUIRED, Importance.OPTIONAL, Importance.SECONDARY)
_GAPS = list_of(record(NotChecked, what=TEXT, why=TEXT))

_USE = record(
    problems.Use,
    {"package": "origin"},
    file=TEXT,
    package=record(Origin, name=TEXT, version=TEXT, installer=one_of(Installer)),
    chain=_TEXTS,
    required=FLAG,
    spare=FLAG,
    program=FLAG,
    feature=optional(TEXT),
    back_end=FLAG,
    files=_TEXTS,
)
_CPU_NEED = record(
    cpu.CpuNeed,
    basis=one_of(cpu.Basis),
    features=list_of(_FEATURE),
    file=TEXT,
    use=one_of(Importance, *(each for each in Importance if each is not Importance.SECONDARY)),
    package=TEXT,
    installer=one_of(Installer),
    chain=_TEXTS,
    instruction=TEXT,
    function=TEXT,
    address=optional(COUNT),
    root=TEXT,
    raises=FLAG,
    remark=TEXT,
)
_TARGET = record(cuda.Target, arch=_ARCH, isa=optional(_VERSION), zstd=FLAG)
_CUDA = record(
    cuda.CudaNeeds,
    platforms=list_of(
        record(
            cuda.Platform,
            flavour=one_of(cuda.Flavour),
            version=optional(_VERSION),
            file=TEXT,
            package=TEXT,
            amd_targets=_TEXTS,
            inherited=FLAG,
        )
    ),
    drivers=list_of(
        record(
            cuda.DriverNeed,
            file=TEXT,
            package=TEXT,
            standing=_STANDING,
            cause=one_of(cuda.Cause),
            cuda=_VERSION,
            minimum=optional(_VERSION),
        )
    ),
    code=list_of(
        record(
            cuda.GpuCode,
            file=TEXT,
            package=TEXT,
            standing=_STANDING,
            containers=list_of(record(cuda.Containers, targets=list_of(_TARGET), number=COUNT), 1),
            toolkit=optional(_VERSION),
            unlinked=list_of(_ARCH),
            inherited=FLAG,
        )
    ),
    unread=list_of(list_of(TEXT, 2, 2)),
)
_FINDING = record(
    Finding,
    rule=one_of(Rule),
    severity=one_of(Severity),
    file=TEXT,
    subject=TEXT,
    message=TEXT,
    fix=TEXT,
    details=open_record(
        files=omissible(_TEXTS), symbols=omissible(list_of(open_record(mangled=TEXT)))
    ),
    evidence=list_of(list_of(TEXT, 2, 2)),
)
_MODULES = record(requirements.TaggedModules, suffixes=list_of(_SUFFIX, 1), use=_USE)
_BUILD = record(
    requirements.BuildNeeds,
    architecture=optional(TEXT),
    first=optional(_USE),
    files=COUNT,
    cpu=record(
        cpu.CpuFacts,
        needs=list_of(_CPU_NEED),
        not_checked=_GAPS,
        openblas=optional(TEXT),
        native=FLAG,
    ),
    libraries=list_of(
        record(
            requirements.LibraryNeed,
            name=TEXT,
            nodes=_TEXTS,
            use=_USE,
            folders=_TEXTS,
            copy=optional(TEXT),
            for_python=FLAG,
        )
    ),
    cuda=_CUDA,
    driver_users=_TEXTS,
    own_driver=FLAG,
    known=list_of(record(requirements.Known, when=one_of(requirements.When), finding=_FINDING)),
    not_checked=_GAPS,
    modules=omissible(list_of(_MODULES)),
)


def _floor(key: str, value: Shape = TEXT) -> Shape:
    return record(requirements.Floor, {key: "value"}, **{key: value}, file=TEXT)


def _requirements(*, not_checked: object, **fields: Any) -> requirements.Requirements:
    """`not_checked` repeats what the builds say, for people."""
    return requirements.Requirements(**fields)


REQUIREMENTS = record(
    _requirements,
    architecture=optional(_floor("name")),
    cpu=optional(_floor("level", _LEVEL)),
    cpu_features=list_of(_floor("name", _FEATURE)),
    cpu_advised=optional(_floor("level", _LEVEL)),
    glibc=optional(_floor("version")),
    glibc_without_python=optional(_floor("version")),
    libstdcxx=optional(_floor("version")),
    cxxabi=optional(_floor("version")),
    cuda=optional(_floor("version")),
    rocm=optional(_floor("version")),
    driver=optional(_floor("version")),
    gpu_architectures=list_of(
        record(requirements.GpuArchitectures, package=TEXT, names=_TEXTS, file=TEXT)
    ),
    libraries=list_of(
        record(requirements.OutsideLibrary, name=TEXT, required=FLAG, file=TEXT, versions=_TEXTS)
    ),
    require_gpu=FLAG,
    not_checked=_GAPS,
    builds=list_of(_BUILD, 1),
)


def document_of(needs: requirements.Requirements) -> dict[str, Any]:
    return {"schema": SCHEMA, "kind": KIND, **REQUIREMENTS.write(needs)}


def json_schema() -> dict[str, Any]:
    """What `requirements.schema.json` holds."""
    head = {"schema": {"const": SCHEMA}, "kind": {"const": KIND}}
    body = REQUIREMENTS.schema
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "What `gpuprobe requires --format json` writes",
        **body,
        "properties": {"$schema": TEXT.schema, **head, **body["properties"]},
        "required": [*head, *body["required"]],
    }
