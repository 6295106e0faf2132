"""The CUDA toolkits on this machine: which one a build would use, and what each holds."""

import glob
import os
import re
from collections.abc import Iterator, Mapping

from gpuprobe.gpu.nvidia.toolkits import compiler_limits
from gpuprobe.host.nvml import cuda_version
from gpuprobe.host.programs import find_program, run_tool
from gpuprobe.host.system import LocalSystem, small_text
from gpuprobe.model.errors import InputError
from gpuprobe.model.machine import Run, Toolkit
from gpuprobe.model.version import Version
from gpuprobe.tables import table


def find_toolkits(system: LocalSystem, given: str | None) -> tuple[Toolkit, ...]:
    """The chosen one first: `given`, else CUDA_HOME, else that of the nvcc on PATH."""
    if given is not None:
        if not os.path.isdir(given):
            raise InputError(f"--toolkit: {given}: no such folder")
        if not _holds_any_part(os.path.abspath(given)):
            raise InputError(
                f"--toolkit: {given} holds no part of a CUDA toolkit, such as bin/nvcc"
            )
    toolkits: dict[str, Toolkit] = {}
    for folder, named_by, nvcc in _candidates(system, given):
        chosen_by = "" if toolkits else named_by
        real = os.path.realpath(folder)
        if real not in toolkits and (chosen_by or _holds_any_part(folder)):
            toolkits[real] = _describe(folder, chosen_by, nvcc, system.environment)
    return tuple(toolkits.values())


def nvcc_settings(nvcc: str, environment: Mapping[str, str]) -> dict[str, str]:
    """TOP, PATH and the rest, as nvcc sets them past any wrapper. It prints them before it
    turns down the input, and so runs no compiler."""
    run = run_tool([nvcc, "-v", "gpuprobe-no-input"], environment)
    return dict(re.findall(r"^#\$ ([\w-]+)=(.*)", run.errors, re.MULTILINE))


def _candidates(system: LocalSystem, given: str | None) -> Iterator[tuple[str, str, str | None]]:
    environment = system.environment
    if given is not None:
        yield os.path.abspath(given), "--toolkit", None
    if home := environment.get("CUDA_HOME"):
        yield os.path.abspath(home), "CUDA_HOME", None
    if nvcc := find_program("nvcc", environment.get("PATH", os.defpath)):
        yield _folder_of(nvcc, environment), "PATH", nvcc
    for name in ("CUDA_PATH", "CONDA_PREFIX"):
        if folder := environment.get(name):
            yield os.path.abspath(folder), "", None
    for pattern in table("host/toolkit.json")["places"]["rows"]:
        for folder in sorted(glob.glob(glob.escape(system.root) + pattern), reverse=True):
            yield folder, "", None


def _folder_of(nvcc: str, environment: Mapping[str, str]) -> str:
    programs = os.path.dirname(os.path.realpath(nvcc))
    if not os.path.exists(f"{programs}/nvcc.profile"):  # a wrapper
        here = nvcc_settings(nvcc, environment).get("_HERE_", "")
        # Debian keeps only the programs there, and the rest under /usr.
        if os.path.isabs(here) and _find(os.path.dirname(here), "include"):
            programs = here
    return os.path.dirname(os.path.normpath(programs))


def _describe(
    folder: str, chosen_by: str, nvcc: str | None, environment: Mapping[str, str]
) -> Toolkit:
    if nvcc is None and os.path.lexists(f"{folder}/bin/nvcc"):
        nvcc = f"{folder}/bin/nvcc"
    run = run_tool([nvcc, "--version"], environment) if nvcc and chosen_by else None
    version = _version(folder, run)
    parts = table("host/toolkit.json")["parts"]["rows"]
    header = _find(folder, *parts["crt headers"])
    text = small_text(header) if header else None
    stated = compiler_limits(None, text)
    gcc, clang = compiler_limits(version, text)
    lacks = tuple(part for part, patterns in parts.items() if not _find(folder, *patterns))
    limits_from = header if any(stated) else None
    empty = nvcc is None and len(lacks) == len(parts)
    return Toolkit(folder, chosen_by, version, nvcc, run, lacks, gcc, clang, limits_from, empty)


def _version(folder: str, nvcc: Run | None) -> Version | None:
    if nvcc and (match := re.search(r"release ([0-9]+\.[0-9]+)", nvcc.output)):
        return Version.parse(match[1])
    for name in ("include/cuda.h", "include/cuda_runtime_api.h"):
        header = small_text(_find(folder, name) or "")
        if match := re.search(r"#define\s+CUDA(?:RT)?_VERSION\s+([0-9]{4,6})\b", header):
            return cuda_version(int(match[1]))
    match = (
        re.search(r'"version"\s*:\s*"([0-9]+\.[0-9]+)', small_text(f"{folder}/version.json"))
        or re.search(r"CUDA Version ([0-9]+\.[0-9]+)", small_text(f"{folder}/version.txt"))
        or re.search(r"cuda-?([0-9]+\.[0-9]+)", os.path.basename(os.path.realpath(folder)))
    )
    return Version.parse(match[1]) if match else None


def _holds_any_part(folder: str) -> bool:
    parts = table("host/toolkit.json")["parts"]["rows"]
    return any(_find(folder, *patterns) for patterns in parts.values())


def _find(folder: str, *patterns: str) -> str | None:
    """Conda and NVIDIA's packages keep parts under targets/, and distributions in their own lib."""
    for base in (glob.escape(folder), f"{glob.escape(folder)}/targets/*"):
        for pattern in patterns:
            top, _, rest = pattern.partition("/")
            forms = [f"{lib}/{rest}" for lib in ("lib64", "lib", "lib/*-linux-gnu")]
            for form in forms if top == "lib" else [pattern]:
                if found := glob.glob(f"{base}/{form}"):
                    return min(found)
    return None
