"""The output of `kubectl get nodes -o json`, or of `kubectl get node NAME -o json`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from gpuprobe.formats.shapes import expect, shown
from gpuprobe.model.errors import InputError
from gpuprobe.model.version import Version

COMMAND = "`kubectl get nodes -o json`"


class Node(NamedTuple):
    """What a node says of itself."""

    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    info: Mapping[str, str]
    """The kubelet's `nodeInfo`."""
    capacity: Mapping[str, str]

    def basic(self, key: str, label: str) -> str:
        """A fact that the kubelet gives both as a status and as a label."""
        labels = (self.labels.get(f"{each}kubernetes.io/{label}") for each in ("", "beta."))
        return next(filter(None, (self.info.get(key), *labels)), "")

    def version(self, *keys: str) -> Version | None:
        """From the labels or annotations that hold its parts, of which the last may be empty."""
        parts = (self.labels.get(key) or self.annotations.get(key, "") for key in keys)
        text = ".".join(parts).rstrip(".")
        if text and not Version.parse(text):
            raise InputError(f"{keys[0]} gives {shown(text)}, which is no version")
        return Version.parse(text)


def read_nodes(document: dict[str, Any]) -> list[Node]:
    """Those that run Linux."""
    items = document.get("items", [document])
    expect(type(items) is list, "items", "a list", items)
    nodes = [_node(each, f"items[{at}]") for at, each in enumerate(items)]
    nodes = [each for each in nodes if each.basic("operatingSystem", "os") in ("", "linux")]
    if not nodes:
        raise InputError("lists no Linux node; check kubectl's context and selector")
    return nodes


def _node(item: Any, where: str) -> Node:
    expect(type(item) is dict, where, "an object", item)
    # The items of the API's own NodeList have no kind.
    if item.get("kind", "Node") != "Node":
        raise InputError(f"holds a {shown(item['kind'])}, not a node; give the output of {COMMAND}")
    metadata, status = _part(item, "metadata", where), _part(item, "status", where)
    name = metadata.get("name")
    expect(type(name) is str and name, f"{where}.metadata.name", "a text", name)
    return Node(
        str(name),
        *(_texts(metadata, key, f"{where}.metadata") for key in ("labels", "annotations")),
        *(_texts(status, key, f"{where}.status") for key in ("nodeInfo", "capacity")),
    )


def _part(parent: dict[str, Any], key: str, where: str) -> dict[str, Any]:
    value = parent.get(key)
    expect(value is None or type(value) is dict, f"{where}.{key}", "an object", value)
    return value or {}


def _texts(parent: dict[str, Any], key: str, where: str) -> dict[str, str]:
    """A file that was edited by hand may have lost the quotes of a number or of `true`."""
    found = {}
    for name, value in _part(parent, key, where).items():
        if isinstance(value, str | int):
            found[name] = str(value).lower() if type(value) is bool else str(value).strip()
    return found
