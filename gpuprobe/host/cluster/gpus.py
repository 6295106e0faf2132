"""A node's GPUs of NVIDIA's, and their driver.

Sources: internal/lm/nvml.go and resource.go of NVIDIA/k8s-device-plugin, which has GPU feature
discovery; GKE's "Run GPUs in GKE Standard node pools", and its device plugin.
"""

from __future__ import annotations

import re
from contextlib import suppress

from gpuprobe.gpu.nvidia.gpus import parse_gpus
from gpuprobe.host.cluster.nodes import Node
from gpuprobe.host.select import parse_driver
from gpuprobe.model.container import Runtime
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Driver, Gpu
from gpuprobe.model.version import Version

_GKE_ACCELERATOR = "cloud.google.com/gke-accelerator"
_GKE_PLUGIN_OFF = "gke-no-default-nvidia-gpu-device-plugin"
_DRIVER = (
    ("nvidia.com/cuda.driver-version.full",),
    ("nvidia.com/cuda.driver.major", "nvidia.com/cuda.driver.minor", "nvidia.com/cuda.driver.rev"),
    ("cloud.google.com/cuda.driver-version.full",),
)
# Despite the name, the newest CUDA that the driver supports.
_CUDA = (
    ("nvidia.com/cuda.runtime-version.full",),
    ("nvidia.com/cuda.runtime.major", "nvidia.com/cuda.runtime.minor"),
)
_CAPABILITY = ("nvidia.com/gpu.compute.major", "nvidia.com/gpu.compute.minor")
_NO_PART_OF_THE_MODEL = r"(?i)-(?:mega|vws|shared|mig-.*)\b"


def driver_of(node: Node) -> Driver | None:
    """None where the node does not show that it has one."""
    version, cuda = _first(node, _DRIVER), _first(node, _CUDA)
    offered = (count for name, count in node.capacity.items() if name.startswith("nvidia.com/"))
    if not (version or cuda or runtime_of(node) or any(count != "0" for count in offered)):
        return None
    return Driver(version and parse_driver(version.text, "its driver's label"), cuda=cuda)


def runtime_of(node: Node) -> Runtime | None:
    """Only GKE's own device plugin shows in the labels."""
    managed = _gke_model(node) and node.labels.get(_GKE_PLUGIN_OFF) != "true"
    return Runtime.GKE if managed else None


def nvidia_gpus(node: Node) -> tuple[Gpu, ...] | None:
    """The labels tell of one model, whatever the node has."""
    label = node.labels.get("nvidia.com/gpu.product") or _gke_model(node)
    name = re.sub(_NO_PART_OF_THE_MODEL, "", label).replace("-", " ")
    if all(map(node.labels.get, _CAPABILITY)) and (stated := node.version(*_CAPABILITY)):
        (gpu,) = parse_gpus(f"{stated.major}.{stated.minor}")
        return (Gpu(name or gpu.name, gpu.capability),)
    with suppress(InputError):
        return (Gpu(name, parse_gpus(name)[0].capability),)
    return (Gpu(name),) if name else None


def _gke_model(node: Node) -> str:
    label = node.labels.get(_GKE_ACCELERATOR, "")
    return label.upper() if label.startswith("nvidia-") else ""


def _first(node: Node, spellings: tuple[tuple[str, ...], ...]) -> Version | None:
    return next(filter(None, (node.version(*keys) for keys in spellings)), None)
