"""A node as a host. What its labels leave out is not known."""

from __future__ import annotations

from typing import Any

from gpuprobe.gpu.amd.targets import is_integrated
from gpuprobe.host.cluster import gpus
from gpuprobe.host.cluster.amd import amd_gpus
from gpuprobe.host.cluster.cpu import cpu_of, page_size_of
from gpuprobe.host.cluster.nodes import Node, read_nodes
from gpuprobe.host.profile.parts import ARCHITECTURE
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Host

_GO_NAMES = {"arm": "armv7l", "386": "i686", "loong64": "loongarch64"}


def cluster_hosts(document: dict[str, Any]) -> list[Host]:
    hosts: dict[str, Host] = {}
    for node in read_nodes(document):
        try:
            if node.name in hosts:
                raise InputError("is listed twice; give each cluster its own --host")
            hosts[node.name] = _host(node)
        except InputError as error:
            raise InputError(f"node {node.name[:80]}: {error}") from None
    return list(hosts.values())


def _host(node: Node) -> Host:
    stated = node.basic("architecture", "arch")
    machine = ARCHITECTURE.read(_GO_NAMES.get(stated, stated), "architecture") if stated else None
    driver, nvidia, amd = gpus.driver_of(node), gpus.nvidia_gpus(node), amd_gpus(node)
    # A node with AMD's cards is taken to have no others, unless it shows a sign of them.
    if not (driver or nvidia) and any(not is_integrated(gpu.target) for gpu in amd or ()):
        nvidia = ()
    return Host(
        name=node.name,
        machine=machine,
        cpu=cpu_of(node, machine),
        page_size=page_size_of(node, machine),
        driver=driver,
        driver_known=driver is not None,
        gpus=nvidia,
        amd_gpus=amd,
        runtime=gpus.runtime_of(node),
        system=node.info.get("osImage") or None,
    )
