"""What `--host` names: profiles, lists of nodes, folders of them, and the built-in hosts."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpuprobe.formats.documents import decode, parse_object
from gpuprobe.fs.user_files import reading
from gpuprobe.host.profile.reader import ProfileReader
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER, Driver, Host

_BUILT_IN = {
    "nixos": Host(
        "nixos", driver=Driver(folder=NIXOS_DRIVER_FOLDER, cached=False), driver_known=True
    ),
}
_ABSENT = (
    "no such profile; save one with `gpuprobe host --format json`, "
    f"or name a built-in host ({', '.join(_BUILT_IN)})"
)


def read_profiles(arguments: Iterable[str]) -> tuple[Host, ...]:
    """In the order given, each file once and each host with a name of its own."""
    reader = ProfileReader()
    hosts: dict[str, Host] = {}
    for argument in dict.fromkeys(map(os.fspath, arguments)):
        if built_in := _BUILT_IN.get(argument.lower()):
            hosts[built_in.name] = built_in
            continue
        for path in _profiles_in(argument):
            with reading(path, _ABSENT, dash=True) as data:
                key = os.path.normpath(path)
                if nodes := _nodes_in(decode(data)):
                    hosts |= {f"{key}:{each.name}": each for each in nodes}
                else:
                    hosts[key] = reader.read(data, "stdin" if path == "-" else _stem(path))
    names = Counter(host.name for host in hosts.values())
    return tuple(
        host if names[host.name] == 1 else replace(host, name=path) for path, host in hosts.items()
    )


def _nodes_in(text: str) -> list[Host]:
    """Empty for a text that is not Kubernetes' own."""
    start = text[:200].lstrip()
    if start.startswith("apiVersion:") or start.split()[:2] == ["NAME", "STATUS"]:
        raise InputError(
            "is kubectl's YAML or table; give the output of `kubectl get nodes -o json`"
        )
    if '"apiVersion"' in text and "apiVersion" in (document := parse_object(text)):
        from gpuprobe.host.cluster.hosts import cluster_hosts

        return cluster_hosts(document)
    return []


def _profiles_in(path: str) -> Iterator[str]:
    if path == "-" or not os.path.isdir(path):
        yield path
        return
    try:
        names = sorted(os.listdir(path))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    names = [name for name in names if name.lower().endswith(".json") and name[0] != "."]
    if not names:
        raise InputError(f"{path}: the folder holds no profile (no file named *.json)")
    yield from (os.path.join(path, name) for name in names)


def _stem(path: str) -> str:
    name = os.path.basename(path)
    return name[:-5] if name.lower().endswith(".json") and len(name) > 5 else name
