"""Made-up machines: a root with /proc and /sys, and small driver libraries compiled from C."""

import json
import os
import sysconfig
from pathlib import Path

from gpuprobe.host.driver import probe_driver
from gpuprobe.host.off_limits import OffLimits
from gpuprobe.host.system import LocalSystem

HERE = Path(__file__).parent
LIB = f"usr/lib/{sysconfig.get_config_var('MULTIARCH') or os.uname().machine + '-linux-gnu'}"
H100 = ("NVIDIA H100 80GB HBM3", 9, 0, 80 << 30)
T4 = ("Tesla T4", 7, 5, 15 << 30)
HANG, CRASH = "for (;;) pause()", "raise(SIGSEGV)"


def _fault(fault):
    return [f'-DFAULT_IN="{fault[0]}"', f"-DFAULT={fault[1]}"] if fault else []


def _install(build, folder, name, version, source, flags):
    soname = f"{name}.so.1"
    file = build.library(f"{folder}/{name}.so.{version}", source, soname=soname, flags=flags)
    file.with_name(soname).symlink_to(file.name)
    return file.parent


def nvml(
    build, folder=LIB, version="580.65.06", *, gpus=(H100,), fault=None, lacks=None, mark=None
):
    """Returns its folder. `fault` is a function and a C statement; loading it makes `mark`."""
    rows = "".join(f"{{{json.dumps(name)}, {x}, {y}, {size}ULL}}," for name, x, y, size in gpus)
    flags = [f'-DDRIVER="{version}"', "-DCUDA=13000", f"-DGPUS={rows}", *_fault(fault)]
    flags += [f"-D{lacks}=left_out"] if lacks else []
    flags += [f'-DMARK="{mark}"'] if mark else []
    return _install(build, folder, "libnvidia-ml", version, (HERE / "nvml.c").read_text(), flags)


def libcuda(build, folder=LIB, version="580.65.06", *, count=1, fault=None, accepts=None):
    """Returns its folder. `accepts` are the kernel branches in a compat library's note."""
    source = (HERE / "libcuda.c").read_text()
    if accepts:
        note = json.dumps({"format": 1, "CUDA version": "13.2", "driver": accepts})
        source += f"""
            __attribute__((section(".note.cuda.fwd_compatibility"), aligned(4), used))
            static const struct {{ int sizes[3]; char owner[20], text[128]; }} note =
                {{{{19, 128, 0}}, "NVIDIA Corporation", {json.dumps(note)}}};"""
    flags = [f"-DCOUNT={count}", "-DCUDA=12060", *_fault(fault)]
    return _install(build, folder, "libcuda", version, source, flags)


def stub(build, folder, name="libcuda.so.1"):
    source = "int cuInit(unsigned flags) { return 34; }"
    path = f"{folder}/{name}"
    return build.library(path, source, soname="libcuda.so.1", flags=["-nostdlib"]).parent


def kernel_module(build, version="580.65.06", models=("NVIDIA H100 80GB HBM3",)):
    line = (
        f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}  Thu Apr  3 01:14:19 UTC 2025"
    )
    build.write("proc/driver/nvidia/version", f"{line}\nGCC version:  gcc version 12.2.0\n")
    for minor, model in enumerate(models):
        build.write(
            f"proc/driver/nvidia/gpus/0000:0{minor}:00.0/information",
            f"Model: \t\t {model}\nGPU UUID: \t GPU-secret\nDevice Minor: \t {minor}\n",
        )


def pci_device(build, address, vendor="0x10de", kind="0x030200", bound_to=None):
    folder = f"sys/bus/pci/devices/{address}"
    for name, value in {"vendor": vendor, "class": kind, "device": "0x2330"}.items():
        build.write(f"{folder}/{name}", f"{value}\n")
    if bound_to:
        (build.root / folder / "driver").symlink_to(f"../../drivers/{bound_to}")


def system(build, **variables):
    return LocalSystem({name: str(value) for name, value in variables.items()}, str(build.root))


def probe(build, **variables):
    return probe_driver(system(build, **variables), OffLimits())


def script(build, path, body):
    file = build.write(path, f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


def toolkit(build, folder="cuda", release="12.4", gcc=None, nvcc=None):
    """An nvcc that tells its release, and a header that states the newest gcc."""
    script(
        build, f"{folder}/bin/nvcc", nvcc or f"echo 'Cuda compilation tools, release {release},'"
    )
    if gcc:
        build.write(f"{folder}/include/crt/host_config.h", f"#if __GNUC__ > {gcc}\n#endif\n")
    return build.root / folder
