"""A node's GPUs of AMD's.

Source: cmd/k8s-node-labeller/main.go of ROCm/k8s-device-plugin.
"""

from __future__ import annotations

import re

from gpuprobe.gpu.amd.gpus import gpu_named, gpu_with_id
from gpuprobe.host.cluster.nodes import Node
from gpuprobe.model.rocm import AmdGpu


def amd_gpus(node: Node) -> tuple[AmdGpu, ...] | None:
    """By the products' names or by their device ids, whichever leaves no GPU unknown."""
    names = (each.replace("_", " ") for each in _values(node, "product-name"))
    named = tuple(gpu_named(name) or AmdGpu(name) for name in names)
    numbered = tuple(map(gpu_with_id, _values(node, "device-id")))
    # A GPU with no name is left out of the names, but every GPU has an id.
    lists = [each for each in (named, numbered) if each and len(each) >= len(numbered)]
    if lists:
        return min(lists, key=lambda gpus: sum(gpu.target is None for gpu in gpus))
    offered = (count for name, count in node.capacity.items() if name.startswith("amd.com/"))
    return (AmdGpu("its AMD GPU"),) if any(count != "0" for count in offered) else None


def _values(node: Node, kind: str) -> list[str]:
    """A node with several kinds of GPU has a label for each, with the value in its key."""
    keys = (
        (re.fullmatch(rf"(?:beta\.)?amd\.com/gpu\.{kind}(?:\.(.+))?", k), k) for k in node.labels
    )
    return sorted({match[1] or node.labels[key] for match, key in keys if match} - {""})
