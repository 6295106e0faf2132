"""What the kernel, the libraries and NVML add up to, on each kind of machine."""

import pytest

from gpuprobe.host.kernel import module_version
from gpuprobe.model.driver_stack import SystemKind
from gpuprobe.model.host import Driver, Gpu
from gpuprobe.model.version import Version
from tests.support.machines import (
    CRASH,
    H100,
    LIB,
    T4,
    kernel_module,
    libcuda,
    nvml,
    pci_device,
    probe,
    stub,
    system,
)

V580 = Version("580.65.06")


def test_a_working_machine(build):
    kernel_module(build), libcuda(build), nvml(build)

    stack = probe(build)

    assert stack.driver == Driver(V580, V580, Version("13.0"), f"/{LIB}")
    assert stack.gpus == (Gpu(H100[0], 90, 80 << 30),)


def test_no_gpu(build):
    pci_device(build, "0000:00:01.0", vendor="0x8086", kind="0x030000")
    pci_device(build, "0000:00:02.0", kind="0x068000")  # an NVSwitch

    assert probe(build)[:2] == (None, ())


def test_a_gpu_with_no_driver(build):
    pci_device(build, "0000:01:00.0", bound_to="nouveau")
    pci_device(build, "0000:01:00.1", kind="0x040300")  # its audio function

    stack = probe(build)

    assert stack[:2] == (None, (Gpu("NVIDIA GPU 10de:2330"),))
    assert stack.pci[0].bound_to == "nouveau"


def test_a_sandbox_that_sees_only_the_kernel_module_has_no_driver(build):
    kernel_module(build)

    assert probe(build)[:3] == (None, (Gpu(H100[0]),), V580)


def test_libraries_with_no_module_are_no_driver(build):
    libcuda(build), nvml(build, fault=("nvmlInitWithFlags", "return 9"))
    build.write("dev/nvidiactl")  # which libcuda itself leaves behind

    assert probe(build)[:2] == (None, ())


def test_procfs_stands_in_for_an_nvml_that_crashes(build):
    kernel_module(build), libcuda(build), nvml(build, fault=("nvmlInitWithFlags", CRASH))

    assert probe(build)[:2] == (Driver(V580, V580, None, f"/{LIB}"), (Gpu(H100[0]),))


def test_procfs_gives_the_name_that_nvml_does_not(build):
    kernel_module(build), libcuda(build), nvml(build, lacks="nvmlDeviceGetName")

    assert probe(build).gpus == (Gpu(H100[0], 90, 80 << 30),)


def test_with_a_driver_seeing_no_gpu_is_not_knowing(build):
    libcuda(build), build.write("dev/nvidia0")

    stack = probe(build)

    assert (stack.driver.version, stack.gpus) == (V580, None)


def test_an_upgrade_without_a_reboot(build):
    kernel_module(build, "570.26"), libcuda(build)
    nvml(build, fault=("nvmlInitWithFlags", "return 18"))

    driver = probe(build).driver

    assert (driver.version, driver.kernel_version) == (V580, Version("570.26"))
    assert driver.nvml_mismatch and not driver.compat


def test_nixos_keeps_the_driver_off_the_loaders_path(build):
    build.write("etc/NIXOS")
    libcuda(build, "run/opengl-driver/lib"), nvml(build, "run/opengl-driver/lib")

    stack = probe(build)

    assert (stack.driver.folder, stack.driver.cached) == ("/run/opengl-driver/lib", False)
    assert stack.platforms == (SystemKind.NIXOS,)


def test_wsl_is_known_by_its_cuda_level_and_not_its_windows_number(build):
    build.write("dev/dxg")
    libcuda(build, "usr/lib/wsl/lib", "1.1"), nvml(build, "usr/lib/wsl/lib", "566.26")

    stack = probe(build)

    assert stack.driver == Driver(None, None, Version("13.0"), "/usr/lib/wsl/lib", cached=False)
    assert stack.platforms == (SystemKind.WSL,)


def test_a_jetson_is_known_from_its_device_tree(build):
    build.write("proc/device-tree/compatible", "nvidia,p3701-0000\0nvidia,tegra234\0")
    build.write("proc/device-tree/model", "NVIDIA Jetson AGX Orin\0")
    kernel_module(build, "540.4.0", models=()), libcuda(build, f"{LIB}/nvidia", "1.1")

    stack = probe(build)

    assert stack.gpus == (Gpu("NVIDIA Jetson AGX Orin", 87),)
    assert (stack.driver.version, stack.driver.kernel_version) == (None, None)


def test_a_container_has_only_the_gpus_that_it_was_given(build):
    build.write(".dockerenv"), build.write("dev/nvidia1")
    kernel_module(build, models=(H100[0], T4[0])), libcuda(build)

    assert probe(build).gpus == (Gpu("Tesla T4"),)


def test_a_compat_library_over_an_older_driver(build):
    kernel_module(build, "535.216.03")
    libcuda(build, version="535.216.03"), nvml(build, version="535.216.03")
    compat = libcuda(build, "usr/local/cuda/compat", "595.45.04", accepts=[535, 570])

    driver = probe(build, LD_LIBRARY_PATH=compat).driver

    assert (driver.version, driver.cuda) == (Version("595.45.04"), Version("13.2"))
    assert (driver.compat, driver.compat_branches, driver.cached) == (True, (535, 570), False)


def test_an_image_with_only_a_compat_library_has_no_driver(build):
    kernel_module(build)
    compat = libcuda(build, "usr/local/cuda/compat", "595.45.04", accepts=[580])

    assert probe(build, LD_LIBRARY_PATH=compat).driver is None


def test_a_stub_or_placeholder_in_front_is_not_taken_for_the_driver(build):
    kernel_module(build), libcuda(build)
    placeholder = build.write("empty/libcuda.so.1").parent

    stack = probe(build, LD_LIBRARY_PATH=f"{stub(build, 'stubs')}:{placeholder}")

    assert [(file.stub, file.defect) for file in stack.cuda_files] == [
        (True, None),
        (False, "is empty"),
        (False, None),
    ]
    assert stack.driver.folder == f"/{LIB}"


def test_another_architectures_library_is_passed_over(build):
    kernel_module(build)
    build.library(f"{LIB}/libcuda.so.1", compiler="aarch64-linux-gnu-gcc")

    assert probe(build).cuda_files == ()


@pytest.mark.parametrize(
    ("file", "text", "version"),
    [
        (
            "proc/driver/nvidia/version",
            "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  555.58.02  Release Build",
            "555.58.02",
        ),
        ("proc/driver/nvidia/version", "NVIDIA UNIX aarch64 Kernel Module  580.142  Di", "580.142"),
        ("proc/driver/nvidia/version", b"\xff\0garbage", "None"),
        ("sys/module/nvidia/version", "570.124.06\n", "570.124.06"),
    ],
)
def test_the_kernel_modules_version(build, file, text, version):
    build.write(file, text)

    assert str(module_version(system(build))) == version
