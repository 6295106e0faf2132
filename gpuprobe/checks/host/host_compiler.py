"""`host-compiler`: nvcc cannot use the C++ compiler that it would be given."""

from collections.abc import Iterator

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.fixes.actions import Manual
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.machine import Compiler, Machine


def judge_machine(machine: Machine, require_gpu: bool) -> Iterator[Result]:
    compiler, toolkit = machine.compiler, machine.toolkit
    if not (compiler and toolkit and (toolkit.nvcc or toolkit.limits_from)) or toolkit.empty:
        return
    if compiler.path is None or compiler.failure:
        yield _unusable(compiler)
        return
    if not (compiler.family and compiler.version):
        yield NotChecked("the host compiler", f"{compiler.path} is neither gcc nor clang")
        return
    newest = toolkit.newest_gcc if compiler.family == "gcc" else toolkit.newest_clang
    cuda = f"CUDA {toolkit.version}" if toolkit.version else "this toolkit"
    if newest is None:
        yield NotChecked("the host compiler", f"the newest {compiler.family} for {cuda} is unknown")
    elif compiler.version.major > newest:
        allowed = compiler.unsupported_allowed
        program = "g++" if compiler.family == "gcc" else "clang++"
        named = compiler.chosen_by.endswith("_FLAGS")
        setting = f"-ccbin in {compiler.chosen_by}" if named else "CUDAHOSTCXX and NVCC_CCBIN"
        install = f"install {program}-{newest} and set {setting} to it"
        yield Diagnostic(
            Rule.HOST_COMPILER,
            Severity.WARNING if allowed else Severity.ERROR,
            compiler.path,
            f"{compiler.family} {compiler.version.major}",
            f"{cuda} takes {compiler.family} {newest} at most, but the compiler from "
            f"{compiler.chosen_by} is {compiler.family} {compiler.version}"
            + ("; -allow-unsupported-compiler lets it through" if allowed else ""),
            [Manual(install), Manual("use a newer CUDA")],
            {
                "compiler": f"{compiler.family} {compiler.version}",
                "chosen_by": compiler.chosen_by,
                "newest": newest,
                "toolkit": toolkit.folder,
                "limit_from": toolkit.limits_from or "gpuprobe's table",
            },
        )


def _unusable(compiler: Compiler) -> Diagnostic:
    path, source = compiler.path or "", compiler.chosen_by
    if not path and source == "PATH":  # a machine that only runs builds
        message = "nvcc needs a host compiler, and there is no gcc on PATH"
        fixes = [Manual("install g++")]
        return Diagnostic(Rule.HOST_COMPILER, Severity.WARNING, "", "gcc", message, fixes)
    failure = compiler.failure or "is not found"
    message = f"the compiler from {source}, {compiler.command}, {failure}"
    fixes = [Manual("install it"), Manual(f"correct {source}")]
    return Diagnostic(Rule.HOST_COMPILER, Severity.ERROR, path, source, message, fixes)
