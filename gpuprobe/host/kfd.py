"""AMD's GPUs, as the kernel's amdgpu module describes them to ROCm.

Sources: topology.c in ROCm/ROCR-Runtime, and kfd_sysfs.h in Linux.
"""

import errno
import grp
import os
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.gpu.amd import targets
from gpuprobe.gpu.amd.gpus import gpu_with_id
from gpuprobe.gpu.amd.variables import processor_of
from gpuprobe.host.system import KFD_NODES, LocalSystem
from gpuprobe.model.rocm import KFD, AmdGpu, ClosedDevice

_SRAM_ECC = 0x04000000
_GROUP_MAY_USE = stat.S_IRGRP | stat.S_IWGRP


class Topology(NamedTuple):
    """The GPUs that this process is given, and the files that keep it from them."""

    gpus: tuple[AmdGpu, ...]
    closed: tuple[ClosedDevice, ...]


def read_topology(system: LocalSystem) -> Topology:
    nodes = [(gpu, _closed(system, render)) for gpu, render in _nodes(system)]
    # A container or a job sees all of the machine's GPUs here, and has files only for its own.
    hidden = (errno.ENOENT, errno.EPERM)
    given = [(gpu, file) for gpu, file in nodes if not (file and file.error in hidden)] or nodes
    closed = [_closed(system, KFD), *(file for _, file in given)] if given else []
    return Topology(tuple(gpu for gpu, _ in given), tuple(dict.fromkeys(filter(None, closed))))


def _nodes(system: LocalSystem) -> Iterator[tuple[AmdGpu, str]]:
    """Each GPU, with its render node."""
    numbers = (name for name in system.names(KFD_NODES) if re.fullmatch(r"[0-9]{1,9}", name))
    for number in sorted(map(int, numbers)):
        facts = _properties(system, f"{KFD_NODES}/{number}")
        if facts.get("simd_count"):
            render = f"renderD{facts.get('drm_render_minor', 0)}"
            product = system.text(f"/sys/class/drm/{render}/device/product_name").strip()
            name = product or gpu_with_id(f"{facts.get('device_id', 0):04x}").name
            memory = _properties(system, f"{KFD_NODES}/{number}/mem_banks/0").get("size_in_bytes")
            yield AmdGpu(name, _target(facts), memory, number), f"/dev/dri/{render}"


def _properties(system: LocalSystem, folder: str) -> dict[str, int]:
    lines = re.findall(r"(?m)^(\w+) ([0-9]{1,20})$", system.text(f"{folder}/properties"))
    return {name: int(number) for name, number in lines}


def _target(facts: dict[str, int]) -> str | None:
    """Without xnack, which each process chooses. Older kernels do not say."""
    version = facts.get("gfx_target_version", 0)
    name = processor_of(version // 10000, version // 100 % 100, version % 100)
    ecc = "+" if facts.get("capability", 0) & _SRAM_ECC else "-"
    return targets.canonical(targets.with_features(name, {"sramecc": ecc})) if version else None


def _closed(system: LocalSystem, path: str) -> ClosedDevice | None:
    """Opening a render node wakes its GPU, so that is tried only where it is known to fail."""
    file = system.root + path
    try:
        if not os.access(file, os.R_OK | os.W_OK, effective_ids=True):
            os.close(os.open(file, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        device = ClosedDevice(path, error.errno or errno.EIO)
        return _with_group(device, file) if device.error == errno.EACCES else device
    return None


def _with_group(device: ClosedDevice, file: str) -> ClosedDevice:
    try:
        status = os.stat(file)
    except OSError:
        return device
    number = status.st_gid
    # Nobody is told to join root's group.
    if status.st_mode & _GROUP_MAY_USE != _GROUP_MAY_USE or number in (0, *os.getgroups()):
        return device
    try:
        return device._replace(group=grp.getgrgid(number).gr_name, group_id=number)
    except KeyError:  # As in a container, whose groups are not the host's.
        return device._replace(group_id=number)
