"""Renews gpuprobe/fitting/data/builds.toml from real wheels.

    python scripts/fitting_builds.py [FAMILY...] [--machine aarch64] [--pytorch-index]

It takes the last release of each series, and reads by ranges only the library that holds the GPU
code. Rows that are verified already are kept, as are other vendors' rows, so a run can be resumed.
"""

import argparse
import email.message
import html
import json
import re
import shutil
import tempfile
import tomllib
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

import gpuprobe
from gpuprobe.elf.cache import ElfCache
from gpuprobe.fs.base import Blob
from gpuprobe.fs.zip import ZipFS
from gpuprobe.gpu.nvidia.kernels import read_kernels, toolkit_of
from gpuprobe.model.cpu import Basis
from gpuprobe.model.cuda import GpuCode, arch_names
from gpuprobe.model.importance import Importance
from gpuprobe.model.rocm import target_names
from gpuprobe.packages.tags import fits_python, linux_tag

TABLE = Path(__file__).parent.parent / "gpuprobe/fitting/data/builds.toml"
PYPI = "https://pypi.org/simple"
PYTORCH = "https://download.pytorch.org/whl"
HEADER = """\
# Published builds, the newest first. Made by scripts/fitting_builds.py.
#
# vendor      whose GPUs it is for: nvidia, amd, or none
# install     what to ask for, less the version; companions: their matching releases
# index       PyTorch's, by its label; without one, PyPI
# python      the minor versions of Python 3 that have a wheel; glibc: the oldest that the tag takes
# toolkit     the CUDA or ROCm release; code: what most source files are built for; ptx: its version
# zstd        the code is compressed with zstd; cudnn: the releases that it asks for
# cpu         the CPU features that importing it is proved to need, if measured; of a|b, either
# verified    read from the wheel on its index. Otherwise `source` states it, and the rest is as
#             for that release on PyPI.

"""
Row = dict[str, Any]


class Series(NamedTuple):
    """The releases of one kind of build."""

    family: str
    oldest: str
    install: str
    extras: tuple[str, ...] = ()
    """Those that bring NVIDIA's libraries, where a release has them."""
    tags: str = ""
    """The distribution whose wheels are tagged for a Python, if not the one that is installed."""
    code: str = ""
    """The one that holds the GPU code, likewise."""
    cpu: str = ""
    """The one whose CPU needs are measured."""
    companions: tuple[str, ...] = ()
    vendor: str = "nvidia"


SERIES = (
    Series("torch", "2.0", "torch", companions=("torchvision", "torchaudio")),
    Series("jax", "0.4.30", "jax[cuda12]", (), "jax-cuda12-plugin", "jax-cuda12-pjrt", "jaxlib"),
    Series("jax", "0.7", "jax[cuda13]", (), "jax-cuda13-plugin", "jax-cuda13-pjrt", "jaxlib"),
    Series("jax", "0.10", "jax[rocm7-local]", (), "jax-rocm7-plugin", cpu="jaxlib", vendor="amd"),
    Series("jax", "0.10", "jax", tags="jaxlib", cpu="jaxlib", vendor="none"),
    Series("cupy", "13.6", "cupy-cuda11x"),
    Series("cupy", "13.6", "cupy-cuda12x", ("ctk",)),
    Series("cupy", "13.6", "cupy-cuda13x", ("ctk",)),
    Series("cupy", "14.0", "cupy-rocm-7-0", vendor="amd"),
    Series("onnxruntime", "1.18", "onnxruntime-gpu", ("cuda", "cudnn")),
    Series("numpy", "1.26", "numpy", cpu="numpy", vendor="none"),
)

_ISSUES = "https://github.com/pytorch/pytorch/issues"
_LEGACY = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"
_UV = "https://github.com/astral-sh/uv"
_ROCM = "gfx900 gfx906 gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201"
# x86-64 builds of torch on PyTorch's index: ROCm's, and the last for an old CUDA, Python or glibc.
STATED = (
    ("2.11.0", "rocm7.2", f"{_ROCM} gfx950 gfx1150 gfx1151", f"{_UV}/pull/18730"),
    ("2.7.1", "rocm6.3", _ROCM, f"{_UV}/issues/14086"),
    ("2.14.1", "cu126", _LEGACY, "PYTORCH_RELEASES_CODE_CC in its torch/cuda/__init__.py"),
    ("2.11.0", "cu128", "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", f"{_ISSUES}/172352"),
    ("2.8.0", "cu126", _LEGACY, "https://github.com/jhj0517/Whisper-WebUI/issues/653"),
    ("2.7.1", "cu118", f"sm_37 {_LEGACY}", "manywheel/build_cuda.sh in PyTorch's CI"),
    ("2.6.0", "cu118", f"sm_37 {_LEGACY}", "manywheel/build_cuda.sh in PyTorch's CI"),
)


class RemoteBlob(Blob):
    """A file on a server that answers range requests."""

    def __init__(self, url: str) -> None:
        self._url, self._start, self._data = url, 0, b""
        with get(url, Range="bytes=0-0") as response:
            self.size = int(response.headers["Content-Range"].rpartition("/")[2])

    def read(self, offset: int, size: int) -> bytes:
        if size and not self._start <= offset <= self._start + len(self._data) - size:
            last = min(self.size, offset + max(size, 8 << 20)) - 1
            with get(self._url, Range=f"bytes={offset}-{last}") as response:
                self._start, self._data = offset, response.read()
        return self._data[offset - self._start : offset - self._start + size]


def get(url: str, **headers: str) -> Any:
    return urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=300)


@cache
def releases(name: str, machine: str) -> dict[Version, list[Row]]:
    """PyPI's final releases, the newest first, each with its manylinux wheels."""
    with get(f"{PYPI}/{name}/", Accept="application/vnd.pypi.simple.v1+json") as response:
        files = json.load(response)["files"]
    found: dict[Version, list[Row]] = {}
    for file in files:
        if re.search(rf"manylinux.*{machine}\.whl$", file["filename"]) and not file["yanked"]:
            _, version, _, tags = parse_wheel_filename(file["filename"])
            found.setdefault(version, []).append({**file, "tags": tags})
    return {v: found[v] for v in sorted(found, reverse=True) if not v.is_prerelease}


@cache
def metadata(url: str) -> email.message.Message:
    with closing(ZipFS(RemoteBlob(url), url)) as wheel:
        info = next(name for name in wheel.names("/") if name.endswith(".dist-info"))
        return email.message_from_bytes(wheel.read(f"/{info}/METADATA"))


def required(wheel: Row, prefix: str) -> Requirement | None:
    wanted = map(Requirement, metadata(wheel["url"]).get_all("Requires-Dist", ()))
    return next((each for each in wanted if re.fullmatch(prefix, each.name)), None)


def companion(name: str, version: Version, wheel: Row, machine: str) -> Iterator[str]:
    """The newest that had been published by the day after, and that accepts that torch."""
    due = datetime.fromisoformat(wheel["upload-time"]) + timedelta(days=2)
    for candidate, wheels in releases(name, machine).items():
        if min(datetime.fromisoformat(each["upload-time"]) for each in wheels) <= due:
            wanted = required(wheels[0], "torch")
            if not wanted or version in wanted.specifier:
                yield f"{name}=={candidate}"
                return


def gpu_code(url: str) -> Row:
    """That of the largest library with any. Empty for a CPU build."""
    with closing(ZipFS(RemoteBlob(url), url)) as wheel:
        libraries = [each for each in wheel.files_under("/") if each.endswith(".so")]
        for path in sorted(libraries, key=lambda each: -wheel.stat(each).size)[:2]:
            elf = ElfCache(wheel).open(path)
            if not (kernels := read_kernels(elf)).containers:
                continue
            code = GpuCode(path, "", Importance.REQUIRED, kernels.containers)
            targets = [target for each in kernels.containers for target in each.targets]
            ptx = max((each.isa for each in targets if each.isa), default=None)
            majors = re.findall(r"libcu(?:dart|blas)\.so\.(\d+)", " ".join(elf.needed))
            return {
                "toolkit": str(toolkit_of(elf, kernels) or "".join(majors[:1])),
                "code": " ".join(
                    arch_names(a for a, n in code.counts().items() if 2 * n > code.total)
                ),
                "ptx": ptx and str(ptx),
                "zstd": any(each.zstd for each in targets),
            }
    return {}


def requirements_of(url: str) -> gpuprobe.Requirements:
    name = urllib.parse.unquote(urllib.parse.urlsplit(url).path.rpartition("/")[2])
    with tempfile.TemporaryDirectory() as folder:
        with get(url) as response, open(path := Path(folder, name), "wb") as file:
            shutil.copyfileobj(response, file)
        return gpuprobe.requires(path)


def amd_code(url: str) -> Row:
    """The targets that all of its libraries have, rocBLAS's files among them."""
    needs = requirements_of(url)
    codes = (code for build in needs.builds for code in build.cuda.amd_code)
    lists = [set(code.architectures()) for code in codes if code.library in ("", "librocblas")]
    if not (lists and needs.rocm):
        return {}
    return {"toolkit": needs.rocm.value, "code": " ".join(target_names(set.intersection(*lists)))}


@cache
def cpu_features(name: str, version: Version) -> list[str]:
    builds = requirements_of(releases(name, "x86_64")[version][0]["url"]).builds
    needs = [need for build in builds for need in build.cpu.needs]
    proved = (need for need in needs if need.basis.certain and need.fatal)
    groups = (["|".join(n.features)] if n.basis is Basis.MUST else n.features for n in proved)
    return sorted({each for group in groups for each in group})


def described(series: Series, version: Version, machine: str) -> Row:
    """All that the index says of a release, without its files."""
    wheels = releases(series.tags or series.install, machine)[version]
    tags = {tag for each in wheels for tag in each["tags"]}
    extras = [
        e for e in series.extras if e in metadata(wheels[0]["url"]).get_all("Provides-Extra", ())
    ]
    cudnn = required(wheels[0], r"nvidia.cudnn.cu\d+")
    return {
        "family": series.family,
        "version": str(version),
        "vendor": series.vendor,
        "machine": machine,
        "install": series.install + (f"[{','.join(extras)}]" if extras else ""),
        "companions": [
            pin
            for name in series.companions
            for pin in companion(name, version, wheels[0], machine)
        ],
        "python": [n for n in range(8, 30) if fits_python(tags, (3, n), f"cp3{n}")],
        "glibc": str(min(linux_tag(each.platform).libc.version for each in tags)),
        "cudnn": cudnn and f"{cudnn.name}{cudnn.specifier}",
    }


def measured(series: Series, machine: str, known: set[tuple[str, ...]]) -> Iterator[Row]:
    seen = set()
    for version, wheels in releases(series.tags or series.install, machine).items():
        holders = releases(series.code, machine).get(version) if series.code else wheels
        if version < Version(series.oldest) or version.release[:2] in seen or not holders:
            continue
        seen.add(version.release[:2])
        if (bare(series.install), str(version), machine, "") in known:
            continue
        row = described(series, version, machine)
        if series.cpu and machine == "x86_64":
            row["cpu"] = cpu_features(series.cpu, version)
        if series.vendor == "nvidia":
            row |= gpu_code(holders[0]["url"])
            if major := re.search(r"(?:cuda|-cu)(\d\d)", f"{series.install} {row['cudnn']}"):
                row["toolkit"] = row.get("toolkit") or major[1]
        if series.vendor == "amd":
            row |= amd_code(holders[0]["url"])
        if ("cpu" if series.vendor == "none" else "code") in row:
            yield {**row, "verified": True}


def stated(index: str | None, known: set[tuple[str, ...]]) -> Iterator[Row]:
    """With PyTorch's `index` at hand, its wheels are read instead."""
    for version, label, code, source in STATED:
        row = described(SERIES[0], Version(version), "x86_64") | {"index": label, "cudnn": None}
        if key(row) in known:
            continue
        rocm = label.startswith("rocm")
        row |= {"vendor": "amd"} if rocm else {}
        if not index:
            toolkit = label.removeprefix("rocm") if rocm else f"{label[2:-1]}.{label[-1]}"
            yield {**row, "toolkit": toolkit, "code": code, "verified": False, "source": source}
            continue
        with get(page := f"{index}/{label}/torch/") as response:
            links = re.findall(
                r'href="([^"#]+x86_64\.whl)', html.unescape(response.read().decode())
            )
        link = next(each for each in links if f"-{version}+{label}-" in urllib.parse.unquote(each))
        read = amd_code if rocm else gpu_code
        yield {**row, **read(urllib.parse.urljoin(page, link)), "verified": True}


def bare(install: str) -> str:
    """Without the extras that only bring libraries."""
    return install if re.search(r"\[\D+\d", install) else install.partition("[")[0]


def key(row: Row) -> tuple[str, ...]:
    return bare(row["install"]), row["version"], row["machine"], row.get("index", "")


def write(rows: list[Row]) -> None:
    rows = sorted(rows, key=lambda r: (Version(r["version"]), r.get("toolkit", "")), reverse=True)
    lines = []
    for row in sorted(rows, key=lambda r: (r["family"], r["vendor"], r["machine"])):
        kept = {k: v for k, v in row.items() if v or k in ("verified", "cpu")}
        lines.append(f"  {{ {', '.join(f'{k} = {json.dumps(v)}' for k, v in kept.items())} }},\n")
    TABLE.write_text(f"{HEADER}builds = [\n{''.join(lines)}]\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY")
    parser.add_argument("--machine", default="x86_64")
    parser.add_argument("--pytorch-index", nargs="?", const=PYTORCH, help="verify its rows too")
    arguments = parser.parse_args()

    def table() -> dict[tuple[str, ...], Row]:
        rows = tomllib.loads(TABLE.read_text())["builds"] if TABLE.exists() else []
        return {key(row): row for row in rows}

    known = {name for name, row in table().items() if row["verified"]}
    chosen = [each for each in SERIES if each.family in (arguments.families or [each.family])]
    sources = [measured(each, arguments.machine, known) for each in chosen]
    sources += [stated(arguments.pytorch_index, known)] if SERIES[0] in chosen else []
    for row in (row for source in sources for row in source):
        print(*key(row), row.get("toolkit", ""), row.get("code", row.get("cpu")), flush=True)
        write(list((table() | {key(row): row}).values()))


if __name__ == "__main__":
    main()
