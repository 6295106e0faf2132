"""`missing-toolchain`: a package compiles while it runs, and the target lacks a tool for that."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import Action, Manual, Symlink, SystemPackage
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.toolchains import Lack, ToolNeed, lacking_tools


class MissingTool(NamedTuple):
    """A tool that one package looks for in vain."""

    need: ToolNeed

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        name, file, fails, lack, imported = self.need
        wanted = {"cc": "a C compiler", "nvcc": f"an nvcc of torch's CUDA {_major(lack)}"}
        tool = wanted.get(lack.tool, lack.tool)
        return Diagnostic(
            Rule.MISSING_TOOLCHAIN,
            Severity.WARNING if imported else Severity.NOTE,
            file,
            lack.tool,
            f"{name} needs {tool} at run time, but {lack.state}: {fails}",
            [_fix(lack)],
            {"package": name, "tool": lack.tool},
            problem=self,
        )


def judge_toolchain(resolution: Resolution) -> Iterator[MissingTool | NotChecked]:
    for each in lacking_tools(resolution):
        yield each if isinstance(each, NotChecked) else MissingTool(each)


def _fix(lack: Lack) -> Action:
    match lack.tool:
        case "cc":
            return SystemPackage("gcc", words="install gcc, or set CC to a C compiler")
        case "Python.h":
            name = lack.wanted
            return Manual(f"install Python's headers: {name}-dev on Debian, {name}-devel on Fedora")
        case "libcuda.so":
            return Symlink(f"{lack.wanted}/libcuda.so", "libcuda.so.1")
        case "nvcc":
            return Manual(f"install the CUDA {lack.wanted} toolkit, and set CUDA_HOME to it")
    return Manual(
        "install nvidia-cuda-nvcc-cu12 (for CUDA 13, nvidia-cuda-nvcc), or name a toolkit in "
        "XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER"
    )


def _major(lack: Lack) -> str:
    return lack.wanted.partition(".")[0]
