"""Kubernetes nodes, as kubectl prints them."""

import json

HASWELL = "AESNI AVX AVX2 CMPXCHG8 FMA3 FXSR LAHF MOVBE OSXSAVE"


def node(name, labels=(), *, flags="", arch="amd64", annotations=(), capacity=(), os="linux"):
    """`flags` are those of node feature discovery."""
    cpu = {f"feature.node.kubernetes.io/cpu-cpuid.{each}": "true" for each in flags.split()}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "annotations": dict(annotations),
            "labels": {"kubernetes.io/arch": arch, "kubernetes.io/os": os, **cpu, **dict(labels)},
            "name": name,
        },
        "status": {
            "capacity": {"cpu": "8", **dict(capacity)},
            "nodeInfo": {"architecture": arch, "operatingSystem": os, "osImage": "Ubuntu 24.04"},
        },
    }


def discovered(product, capability, driver, cuda):
    """The labels of GPU feature discovery."""
    major, minor = capability.split(".")
    return {
        "nvidia.com/cuda.driver-version.full": driver,
        "nvidia.com/cuda.runtime-version.full": cuda,
        "nvidia.com/gpu.compute.major": major,
        "nvidia.com/gpu.compute.minor": minor,
        "nvidia.com/gpu.product": product,
    }


def gke_node(name, accelerator="nvidia-l4", driver="580.65.06", labels=()):
    return node(
        name,
        {"cloud.google.com/gke-accelerator": accelerator, **dict(labels)},
        annotations={"cloud.google.com/cuda.driver-version.full": driver},
    )


def cluster(*nodes):
    return json.dumps({"apiVersion": "v1", "items": nodes, "kind": "List"}, indent=4)
