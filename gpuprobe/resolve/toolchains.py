"""The tools that packages compile with while they run, as each would find them. None is run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuprobe.fs.patterns import matching
from gpuprobe.gpu.declared import of_version_file
from gpuprobe.inventory.layout import enclosing_prefix
from gpuprobe.model.container import Runtime
from gpuprobe.model.cuda import Flavour
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.nix_store import store_path
from gpuprobe.model.version import Version
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.tables import table

_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LINKER_FOLDERS = ("usr/lib", "usr/lib64", "usr/lib/*-linux-gnu", "usr/local/lib")


class Lack(NamedTuple):
    """A tool that is not where a package looks for it."""

    tool: str
    state: str
    """What was found in its place: "neither gcc nor clang is on PATH"."""
    wanted: str = ""
    """The Python version of a header, the CUDA of an nvcc, or the folder of a link."""


class Unknown(NamedTuple):
    """Why a tool could not be looked for."""

    why: str


class ToolNeed(NamedTuple):
    """A package that compiles at run time, and one tool that the target lacks."""

    name: str
    file: str
    fails: str
    lack: Lack
    imported: bool
    """`--import` reaches the package."""


def lacking_tools(resolution: Resolution) -> Iterator[ToolNeed | NotChecked]:
    tools, unknown = _Tools(resolution), dict[tuple[str, str], list[str]]()
    for row in table("resolve/toolchains.toml")["compiles"]:
        file = next(_marks(resolution, row), None)
        # nixpkgs writes the path of each tool into the package.
        if file is None or store_path(resolution.fs.real(file)):
            continue
        imported = row["module"] in _imported(resolution)
        if not (imported or file.startswith(resolution.build.inside)):
            continue
        for tool in row["tools"]:
            found = tools.lack_of(tool)
            if isinstance(found, Lack):
                yield ToolNeed(row["name"], file, row["fails"], found, imported)
            elif found:
                unknown.setdefault((row["name"], found.why), []).append(tool)
    for (name, why), names in unknown.items():
        yield NotChecked(f"what {name} compiles with ({', '.join(names)})", why)


def _marks(resolution: Resolution, row: dict[str, Any]) -> Iterator[str]:
    for path in _in_sites(resolution, row["marks"]):
        if "holds" not in row or re.search(row["holds"], resolution.fs.read_text(path) or ""):
            yield path


def _in_sites(resolution: Resolution, patterns: list[str]) -> Iterator[str]:
    for site in resolution.build.sites:
        for pattern in patterns:
            yield from matching(resolution.fs, site, pattern)


def _imported(resolution: Resolution) -> set[str]:
    """The top-level packages that `--import` names or surely imports."""
    pending = [each.root for each in resolution.traces] if resolution.options.imports else []
    reached = set(pending)
    while pending:
        found = {each for each, surely in pending.pop().imports.items() if surely} - reached
        reached |= found
        pending += found
    named = (each.partition(".")[0] for each in resolution.options.imports)
    return {*named, *(each.top for each in reached)}


class _Tools:
    """Looks for tools among the target's files, or in what its profile says."""

    def __init__(self, resolution: Resolution) -> None:
        self._resolution, self._fs, self._host = resolution, resolution.fs, resolution.host
        self._described = resolution.system.described
        self._variables = self._host.environment
        self._prefixes = [*filter(None, map(enclosing_prefix, resolution.build.main_sites))]

    def lack_of(self, tool: str) -> Lack | Unknown | None:
        finders = {
            "cc": self._compiler,
            "Python.h": self._header,
            "libcuda.so": self._link_name,
            "nvcc": self._nvcc,
        }
        found = finders[tool]() if tool in finders else self._of_xla(tool)
        if found and self._described and self._host.compilers is None:
            return Unknown("the profile does not list its compilers")
        return found

    def _compiler(self) -> Lack | None:
        if named := self._variables.get("CC"):
            return (
                None if self._program(named) else Lack("cc", f"CC is {named}, which is no program")
            )
        # Activating a conda environment sets CC to its own compiler.
        conda = (
            each for at in self._prefixes for each in matching(self._fs, at, "bin/*-conda-*-cc")
        )
        stated = {name for name, _ in self._host.compilers or ()} & {"gcc", "clang"}
        if stated or any(conda) or self._program("gcc") or self._program("clang"):
            return None
        return Lack("cc", "neither gcc nor clang is on PATH")

    def _header(self) -> Lack | Unknown | None:
        python = self._resolution.build.interpreter
        if not (python and python.stdlib and not python.assumed):
            return Unknown("the interpreter's files are not available; try --python")
        lib, name = os.path.split(python.stdlib)
        include = f"{os.path.dirname(lib)}/include"
        if any(matching(self._fs, include, f"{name}*/Python.h")):
            return None
        if self._described and not include.startswith(self._resolution.build.inside):
            return Unknown("a profile does not list headers")
        return Lack("Python.h", f"{include}/{name} has no Python.h", name)

    def _link_name(self) -> Lack | Unknown | None:
        folder = self._host.driver.folder if self._host.driver else None
        if self._host.container and self._host.container.runtime is not Runtime.APPTAINER:
            return None  # Each of the others makes or mounts that link.
        folder = None if self._host.container else folder
        if self._described or not folder:
            return Unknown("the driver's files are not available")
        names = ("TRITON_LIBCUDA_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH")
        listed = (each for name in names for each in self._variables.get(name, "").split(":"))
        usual = (each for pattern in _LINKER_FOLDERS for each in matching(self._fs, "", pattern))
        if any(self._fs.exists(f"{at}/libcuda.so") for at in (folder, *listed, *usual) if at):
            return None
        return Lack("libcuda.so", f"{folder} has only libcuda.so.1", folder)

    def _nvcc(self) -> Lack | Unknown | None:
        """As torch's cpp_extension chooses it."""
        sources = map(self._fs.read_text, _in_sites(self._resolution, ["torch/version.py"]))
        flavour, cuda = of_version_file(next(sources, None) or "") or (None, None)
        if flavour is not Flavour.CUDA or cuda is None:
            return None
        home = self._variables.get("CUDA_HOME") or self._variables.get("CUDA_PATH")
        if not home and (nvcc := self._program("nvcc")):
            home = os.path.dirname(os.path.dirname(nvcc))
        stated, home = dict(self._host.compilers or ()), home or "/usr/local/cuda"
        if self._is_there(f"{home}/bin/nvcc"):
            version, name = self._release(f"{home}/bin/nvcc"), f"{home}/bin/nvcc"
        elif "nvcc" in stated:
            version, name = stated["nvcc"], "the host's nvcc"
        else:
            where = "the host has none" if self._described else f"there is no {home}/bin/nvcc"
            return Lack("nvcc", where, str(cuda))
        if version is None:
            return Unknown(f"nothing states the release of {name}")
        if version.major == cuda.major or self._variables.get("DS_SKIP_CUDA_CHECK") == "1":
            return None
        return Lack("nvcc", f"{name} is of CUDA {version}", str(cuda))

    def _release(self, nvcc: str) -> Version | None:
        """From the toolkit's files beside it."""
        home = os.path.dirname(os.path.dirname(self._fs.real(nvcc)))
        for pattern in ("include/cuda.h", "targets/*/include/cuda.h"):
            for header in map(self._fs.read_text, matching(self._fs, home, pattern)):
                if found := re.search(r"#define\s+CUDA_VERSION\s+([0-9]{4,6})\b", header or ""):
                    return Version(f"{int(found[1]) // 1000}.{int(found[1]) % 1000 // 10}")
        found = re.search(r"cuda-?([0-9]{1,2}\.[0-9]{1,2})$", home)
        return Version(found[1]) if found else None

    def _of_xla(self, tool: str) -> Lack | None:
        xla = table("resolve/toolchains.toml")["xla"]
        roots = [
            *re.findall(r"xla_gpu_cuda_data_dir=(\S+)", self._variables.get("XLA_FLAGS", "")),
            *filter(None, map(self._variables.get, xla["variables"])),
            *_in_sites(self._resolution, xla["in_sites"]),
            *self._prefixes,
            *(each for pattern in xla["on_host"] for each in matching(self._fs, "", pattern)),
        ]
        file = xla["files"][tool]
        if any(self._is_there(f"{root}/{file}") for root in roots) or self._program(tool):
            return None
        if "nvcc" in dict(self._host.compilers or ()):
            return None
        return Lack(tool, f"no CUDA folder that XLA searches has {file}")

    def _program(self, name: str) -> str | None:
        """On the PATH of the activated environment."""
        folders = [f"{each}/bin" for each in self._prefixes]
        folders += filter(None, self._variables.get("PATH", _USUAL_PATH).split(":"))
        paths = [name] if "/" in name else [f"{folder}/{name}" for folder in folders]
        return next(filter(self._is_there, paths), None)

    def _is_there(self, path: str) -> bool:
        travels = path.startswith(self._resolution.build.inside)
        return (travels or not self._described) and self._fs.is_file(os.path.abspath(path))
