"""A machine, for a person to read."""

import os
from collections import Counter
from collections.abc import Iterator

from gpuprobe.fs.local import LOCAL
from gpuprobe.model.driver_stack import DriverFile, DriverStack, Reach
from gpuprobe.model.host import Driver, Gpu, Host
from gpuprobe.model.machine import Compiler, Machine, Toolkit
from gpuprobe.report.style import PLAIN, Style
from gpuprobe.report.summary import counted
from gpuprobe.report.table import Cell, Table, markdown_table

Row = tuple[str, str]


def as_text(machine: Machine, style: Style = PLAIN) -> str:
    return "".join(
        style.paragraph(text, f"{label:9} ", lead_tone="dim") + "\n"
        for label, text in rows(machine)
    )


def as_markdown(machine: Machine) -> str:
    cells = [[Cell(label), Cell(text)] for label, text in rows(machine)]
    return markdown_table(Table(("part", "this machine"), cells)) + "\n"


def rows(machine: Machine) -> Iterator[Row]:
    """Labels and texts, not yet escaped."""
    host, stack = machine.host, machine.stack
    kernel = machine.kernel and f"Linux {machine.kernel}"
    platforms = (each for each in stack.platforms if each not in (machine.system or ""))
    yield "system", _joined(machine.system, kernel, host.machine, *platforms)
    cores = counted(machine.cores, "logical core") if machine.cores else None
    level = f"x86-64-v{host.cpu.level}".removesuffix("-v1") if host.cpu and host.cpu.level else None
    yield "CPU", _joined(host.cpu.name if host.cpu else host.machine, level, cores)
    if host.cpu and not level:
        yield "features", " ".join(sorted(host.cpu.features)) or "none above armv8-a"
    pages = f"{host.page_size >> 10}K pages" if host.page_size else None
    yield "memory", _joined(_size(machine.memory) or "unknown", pages)
    yield "libc", f"{host.libc.name} {host.libc.version or ''}".strip() if host.libc else "unknown"
    if host.driver or host.gpus or not host.amd_gpus:
        yield "driver", _driver(host.driver) if host.driver else _no_driver(stack)
    if host.amd_gpus:
        yield "driver", "amdgpu"
    files = {LOCAL.real(file.path): file for file in reversed(stack.cuda_files)}
    yield from (("libcuda", _file(file)) for file in reversed(files.values()))
    yield from (("NVML", _file(file)) for file in stack.nvml_files if not file.real)
    yield from (("NVML", problem) for problem in stack.nvml.problems)
    if host.gpus or not host.amd_gpus:
        yield from _gpus(host.gpus, has_driver=host.driver is not None)
    yield from _amd_gpus(host)
    for toolkit in machine.toolkits:
        yield from _toolkit(toolkit)
    if not machine.toolkits:
        yield "toolkit", "none"
    if machine.compiler:
        yield "compiler", _compiler(machine.compiler)


def _driver(driver: Driver) -> str:
    differs = driver.kernel_version not in (None, driver.version)
    return _joined(
        str(driver.version or "present"),
        driver.cuda and f"CUDA {driver.cuda}",
        "forward compatibility" if driver.compat else None,
        f"kernel module {driver.kernel_version}" if differs else None,
    )


def _no_driver(stack: DriverStack) -> str:
    if stack.kernel_version:
        return f"none usable: kernel module {stack.kernel_version} is loaded, without its libraries"
    if any(file.real for file in stack.cuda_files):
        return "none usable: its libraries are installed, but no kernel module is loaded"
    holders = sorted({gpu.bound_to for gpu in stack.pci if gpu.bound_to})
    return f"none; the GPU is held by {', '.join(holders)}" if holders else "none"


def _file(file: DriverFile) -> str:
    kind = "a stub" if file.stub else file.defect or file.version
    reach = "on no search path" if file.reach is Reach.NONE else f"found by {file.reach}"
    return f"{file.path} ({_joined(kind, 'compat' if file.compat else None, reach)})"


def _gpus(gpus: tuple[Gpu, ...] | None, *, has_driver: bool) -> Iterator[Row]:
    if not gpus:
        yield "GPU", "unknown" if gpus is None else "none"
    for gpu, count in Counter(gpus or ()).items():
        name = gpu.name if count == 1 else f"{count} x {gpu.name}"
        unknown = "compute capability unknown" if has_driver else "with no driver"
        capability = f"sm_{gpu.capability}" if gpu.capability else unknown
        yield "GPU", _joined(name, capability, _size(gpu.memory))


def _amd_gpus(host: Host) -> Iterator[Row]:
    for gpu, count in Counter(gpu._replace(node=None) for gpu in host.amd_gpus or ()).items():
        name = gpu.name if count == 1 else f"{count} x {gpu.name}"
        yield "GPU", _joined(name, gpu.target or "target unknown", _size(gpu.memory))
    for device in host.closed_devices:
        yield "  device", f"{device.path} cannot be opened: {os.strerror(device.error)}"


def _toolkit(toolkit: Toolkit) -> Iterator[Row]:
    chosen = f" (from {toolkit.chosen_by})" if toolkit.chosen_by else ""
    if toolkit.empty:
        yield "toolkit", f"none in {toolkit.folder}{chosen}"
        return
    yield "toolkit", f"CUDA {toolkit.version or 'of unknown version'} in {toolkit.folder}{chosen}"
    if toolkit.chosen_by and toolkit.lacks:
        yield "  lacks", ", ".join(toolkit.lacks)
    if toolkit.nvcc_run:
        gcc = toolkit.newest_gcc and f"takes gcc up to {toolkit.newest_gcc}"
        clang = toolkit.newest_clang and f"clang up to {toolkit.newest_clang}"
        yield "  nvcc", _joined(toolkit.nvcc, toolkit.nvcc_run.failure, gcc, clang)


def _compiler(compiler: Compiler) -> str:
    if compiler.path is None:
        named = compiler.chosen_by != "PATH"
        return f"{compiler.command} (from {compiler.chosen_by}) is not found" if named else "none"
    kind = compiler.family and f"{compiler.family} {compiler.version}"
    return _joined(kind, f"{compiler.path} (from {compiler.chosen_by})", compiler.failure)


def _size(size: int | None) -> str | None:
    return f"{size / 2**30:,.1f} GiB" if size else None


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)
