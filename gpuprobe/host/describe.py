"""This machine in full: what a check needs, with its libraries, memory and build tools."""

import os
from dataclasses import replace

from gpuprobe.host.child import run_job
from gpuprobe.host.compiler import find_compiler
from gpuprobe.host.driver import first_real, probe_driver
from gpuprobe.host.driver_files import DriverFiles
from gpuprobe.host.kernel import amd_accelerators
from gpuprobe.host.libraries import SystemLibraries
from gpuprobe.host.live import live_host
from gpuprobe.host.nvml import SECONDS, cuda_version
from gpuprobe.host.off_limits import OffLimits
from gpuprobe.host.system import LocalSystem, distribution
from gpuprobe.host.toolkits import find_toolkits
from gpuprobe.model.driver_stack import DriverStack
from gpuprobe.model.machine import Machine


def describe(system: LocalSystem, toolkit: str | None, off_limits: OffLimits) -> Machine:
    tools = system._replace(environment=off_limits.for_tools(system.environment))
    toolkits = find_toolkits(tools, toolkit)
    stack = _with_cuda_level(probe_driver(system, off_limits))
    libraries = SystemLibraries(system)
    stack = _with_libraries(stack, libraries)
    cores, memory = _capacity()
    machine = Machine(
        host=replace(live_host(system, stack), libraries=libraries.version_nodes()),
        stack=stack,
        link_names=DriverFiles(system, off_limits).copies("libcuda.so"),
        system=distribution(system),
        kernel=os.uname().release,
        cores=cores,
        memory=memory,
        toolkits=toolkits,
        kvm=os.access(f"{system.root}/dev/kvm", os.R_OK | os.W_OK),
    )
    if not machine.host.amd_gpus:
        machine = machine._replace(idle_amd_gpus=amd_accelerators(system))
    machine = machine._replace(compiler=find_compiler(tools.environment, machine.toolkit))
    return _with_compilers(machine) if stack.gpus else machine


def _with_compilers(machine: Machine) -> Machine:
    """For its profile: the host compiler, and the nvcc that a build would use."""
    compiler = machine.compiler
    found = [(compiler.family, compiler.version)] if compiler and compiler.family else []
    found += [("nvcc", each.version) for each in machine.toolkits if each.nvcc][:1]
    return machine._replace(host=replace(machine.host, compilers=tuple(found)))


def _with_cuda_level(stack: DriverStack) -> DriverStack:
    """Where NVML is absent, as on most Jetsons, libcuda itself can say."""
    library = first_real(stack.cuda_files)
    if not (stack.driver and stack.driver.cuda is None and library):
        return stack
    facts = run_job("level", {"library": library.path}, stack.library_path, SECONDS).facts
    return stack._replace(driver=replace(stack.driver, cuda=cuda_version(facts.get("level"))))


def _with_libraries(stack: DriverStack, libraries: SystemLibraries) -> DriverStack:
    if not (stack.driver and stack.driver.folder):
        return stack
    files = (*stack.cuda_files, *stack.nvml_files)
    names = libraries.driver_libraries({os.path.dirname(each.path) for each in files if each.real})
    return stack._replace(driver=replace(stack.driver, libraries=names))


def _capacity() -> tuple[int | None, int | None]:
    import psutil

    try:
        return psutil.cpu_count(), psutil.virtual_memory().total
    except (OSError, LookupError):  # no /proc
        return os.cpu_count(), None
