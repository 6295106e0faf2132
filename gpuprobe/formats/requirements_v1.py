"""Format 1 of a requirements file: the adapter between its JSON and the model's records.

Its keys and words are spelled out here, so that a record may gain a field, or an enum a member,
without changing the file. A change of meaning needs a new schema number. A new key is `omissible`:
earlier files lack it, and earlier releases refuse a file that has it.
"""

from __future__ import annotations

from typing import Any

from gpuprobe.formats.documents import REQUIREMENTS
from gpuprobe.formats.shapes import (
    COUNT,
    FLAG,
    TEXT,
    VERSION,
    Shape,
    list_of,
    nullable,
    omissible,
    one_of,
    open_record,
    record,
    spelled,
)
from gpuprobe.model import cpu, cuda, problems, rocm
from gpuprobe.model import requirements as model
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.finding import Finding, NotChecked, Rule, Severity, Topic
from gpuprobe.model.importance import Importance
from gpuprobe.model.requirements import Requirements


def _arch(name: str) -> cuda.Arch:
    kind, _, target = name.partition("_")
    number = target.rstrip("af")
    return cuda.Arch(int(number), target[len(number) :], kind == "compute")


def _gap(what: str, why: str) -> NotChecked:
    return Topic(what).not_checked(why) if what in list(Topic) else NotChecked(what, why)


_TEXTS = list_of(TEXT)
_ARCH = spelled("(?:sm|compute)_[0-9]{1,10}[af]?", "an architecture, such as sm_86", _arch)
_LEVEL = spelled("x86-64(?:-v[2-4])?", "a level, such as x86-64-v2")
_FEATURE_NAMES = (
    "cx16|lahf_lm|popcnt|sse3|ssse3|sse4_1|sse4_2|avx|avx2|bmi1|bmi2|f16c|fma|lzcnt|movbe|xsave|"
    "avx512f|avx512bw|avx512cd|avx512dq|avx512vl|adx|aes|avx512_bf16|avx512_bitalg|avx512_fp16|"
    "avx512_vbmi2|avx512_vnni|avx512_vpopcntdq|avx512ifma|avx512vbmi|avx_vnni|fma4|gfni|pclmulqdq"
    "|rdrand|rdseed|sha_ni|sse4a|tbm|vaes|vpclmulqdq|xop"
    "|atomics|asimdrdm|lrcpc|fphp|asimdhp|asimddp|jscvt|fcma|ilrcpc|asimdfhm|frint|i8mm|bf16|sve"
    "|sve2|crc32|pmull|sha1|sha2|sha512|sha3"
)
_FEATURE = spelled(_FEATURE_NAMES, "a CPU feature that this gpuprobe knows")
_SUFFIX = spelled(r"\.[^./]+\.so", "an extension module's suffix")
_STANDING = one_of(Importance, "required optional secondary")
_INSTALLER = one_of(Installer, "pip conda nix system unknown")
_GAPS = list_of(record(_gap, what=TEXT, why=TEXT))

_USE = record(
    problems.Use,
    {"package": "origin"},
    file=TEXT,
    package=record(Origin, name=TEXT, version=TEXT, installer=_INSTALLER),
    chain=_TEXTS,
    required=FLAG,
    spare=FLAG,
    program=FLAG,
    feature=nullable(TEXT),
    back_end=FLAG,
    files=_TEXTS,
)
_CPU_NEED = record(
    cpu.CpuNeed,
    basis=one_of(cpu.Basis, "must declared floor share may"),
    features=list_of(_FEATURE),
    file=TEXT,
    use=one_of(Importance, "required attempted optional variant unused"),
    package=TEXT,
    installer=_INSTALLER,
    chain=_TEXTS,
    instruction=TEXT,
    function=TEXT,
    address=nullable(COUNT),
    root=TEXT,
    raises=FLAG,
    remark=TEXT,
)
_TARGET = record(cuda.Target, arch=_ARCH, isa=nullable(VERSION), zstd=FLAG)
_CODE = record(
    cuda.GpuCode,
    file=TEXT,
    package=TEXT,
    standing=_STANDING,
    containers=list_of(record(cuda.Containers, targets=list_of(_TARGET), number=COUNT), 1),
    toolkit=nullable(VERSION),
    unlinked=list_of(_ARCH),
    inherited=FLAG,
    feature=omissible(TEXT),
)
_NVIDIA_LIBRARY = record(
    cuda.NvidiaLibrary,
    name=TEXT,
    version=nullable(VERSION),
    file=TEXT,
    package=TEXT,
    standing=_STANDING,
    code=omissible(nullable(_CODE)),
)
_AMD_TARGETS = list_of(spelled(rocm.TARGET, "a target, such as gfx942"))
_AMD_CODE = record(
    rocm.AmdCode,
    file=TEXT,
    package=TEXT,
    standing=_STANDING,
    bundles=list_of(record(rocm.Bundles, targets=_AMD_TARGETS, number=COUNT), 1),
    store=one_of(rocm.Store, "bundles kpack tensile"),
    place=omissible(TEXT),
    archives=omissible(_AMD_TARGETS),
    library=omissible(TEXT),
    distribution=omissible(FLAG),
    feature=omissible(TEXT),
)
_CUDA = record(
    cuda.CudaNeeds,
    platforms=list_of(
        record(
            cuda.Platform,
            flavour=one_of(cuda.Flavour, "cuda rocm cpu"),
            version=nullable(VERSION),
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
            cause=one_of(cuda.Cause, "runtime zstd ptx function"),
            cuda=VERSION,
            minimum=nullable(VERSION),
            functions=omissible(_TEXTS),
            lazy=omissible(FLAG),
        )
    ),
    code=list_of(_CODE),
    unread=list_of(list_of(TEXT, 2, 2)),
    libraries=omissible(list_of(_NVIDIA_LIBRARY)),
    amd_code=omissible(list_of(_AMD_CODE)),
)
_FINDING = record(
    Finding,
    # Rules are added without a new format, so the schema does not list them.
    rule=one_of(Rule)._replace(schema={"type": "string"}),
    severity=one_of(Severity),
    file=TEXT,
    subject=TEXT,
    message=TEXT,
    fix=TEXT,
    details=open_record(
        files=omissible(_TEXTS),
        libraries=omissible(_TEXTS),
        symbols=omissible(list_of(open_record(mangled=TEXT))),
    ),
    evidence=list_of(list_of(TEXT, 2, 2)),
)
_KNOWN = record(
    model.Known,
    when=one_of(model.When),
    finding=_FINDING,
    glibc=omissible(nullable(one_of(model.GlibcAge))),
)
_MODULES = record(model.TaggedModules, suffixes=list_of(_SUFFIX, 1), use=_USE)
_BUILD = record(
    model.BuildNeeds,
    architecture=nullable(TEXT),
    first=nullable(_USE),
    files=COUNT,
    cpu=record(
        cpu.CpuFacts,
        needs=list_of(_CPU_NEED),
        not_checked=_GAPS,
        openblas=nullable(TEXT),
        native=FLAG,
        arm=omissible(FLAG),
    ),
    libraries=list_of(
        record(
            model.LibraryNeed,
            name=TEXT,
            nodes=_TEXTS,
            use=_USE,
            folders=_TEXTS,
            copy=nullable(TEXT),
            for_python=FLAG,
        )
    ),
    cuda=_CUDA,
    driver_users=_TEXTS,
    own_driver=FLAG,
    known=list_of(_KNOWN),
    not_checked=_GAPS,
    modules=omissible(list_of(_MODULES)),
    wheel=omissible(nullable(record(model.Wheel, name=TEXT, python_known=FLAG))),
)


def _floor(key: str, value: Shape = TEXT) -> Shape:
    return record(model.Floor, {key: "value"}, **{key: value}, file=TEXT)


def _requirements(*, not_checked: object, **fields: Any) -> Requirements:
    """`not_checked` repeats what the builds say, for people."""
    return Requirements(**fields)


SHAPE = record(
    _requirements,
    architecture=nullable(_floor("name")),
    cpu=nullable(_floor("level", _LEVEL)),
    cpu_features=list_of(_floor("name", _FEATURE)),
    cpu_advised=nullable(_floor("level", _LEVEL)),
    page_size=omissible(nullable(_floor("largest", spelled("4096|16384", "4096 or 16384")))),
    glibc=nullable(_floor("version")),
    glibc_without_python=nullable(_floor("version")),
    libstdcxx=nullable(_floor("version")),
    cxxabi=nullable(_floor("version")),
    cuda=nullable(_floor("version")),
    rocm=nullable(_floor("version")),
    driver=nullable(_floor("version")),
    gpu_architectures=list_of(
        record(model.GpuArchitectures, package=TEXT, names=_TEXTS, file=TEXT)
    ),
    libraries=list_of(
        record(model.OutsideLibrary, name=TEXT, required=FLAG, file=TEXT, versions=_TEXTS)
    ),
    require_gpu=FLAG,
    not_checked=_GAPS,
    builds=list_of(_BUILD, 1),
)


def requirements_document(requirements: Requirements) -> dict[str, Any]:
    """The JSON values that `check` and `diff` take in place of a build, once saved."""
    return {"schema": REQUIREMENTS.schema, "kind": "requirements", **SHAPE.write(requirements)}
