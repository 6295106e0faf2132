"""An image's JSON documents, and the configuration among them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

from gpuprobe.formats.documents import decode, parse_object
from gpuprobe.images.platforms import Platform
from gpuprobe.model.errors import InputError
from gpuprobe.model.image import Image, ImageKind, Layer
from gpuprobe.model.secrets import shown_command

T = TypeVar("T")
Document = dict[str, Any]

_KINDS = {
    str: "a string",
    list: "a list",
    dict: "an object",
    int: "a number",
    bool: "true or false",
}
_BUILD_ARGUMENTS = re.compile(r"^(?:RUN )?\|\d+ (?s:.*?)(?=/bin/(?:ba)?sh |$)")
_SHELL = re.compile(r"^(?:RUN )?/bin/(?:ba)?sh (?:-\w+ (?:pipefail )?)*?-\w*c ")


def parse(data: bytes) -> Document:
    try:
        return parse_object(decode(data), unique_keys=False)
    except RecursionError:
        raise InputError("is nested too deeply") from None


def field(document: Document, key: str, kind: type[T]) -> T:
    """Null and absent are alike, and give an empty value."""
    value = document.get(key)
    if value is not None and type(value) is not kind:
        raise InputError(f"has a {key} that is not {_KINDS[kind]}")
    return kind() if value is None else value


def items(document: Document, key: str, kind: type[T]) -> list[T]:
    values = field(document, key, list)
    if not all(type(each) is kind for each in values):
        raise InputError(f"has an entry of {key} that is not {_KINDS[kind]}")
    return values


def platform_of(document: Document) -> Platform | None:
    platform = Platform(*(field(document, key, str) for key in Platform._fields))
    return platform._replace(os=platform.os or "linux") if platform.architecture else None


def variables(assignments: Iterable[str]) -> dict[str, str]:
    pairs = (each.partition("=") for each in assignments if "\0" not in each)
    return {name: value for name, equals, value in pairs if name and equals}


def configured(name: str, document: Document, digests: Sequence[str]) -> Image:
    """From an OCI image configuration, and the digests of its layers."""
    config, history = field(document, "config", dict), items(document, "history", dict)
    made = [_instruction(field(e, "created_by", str)) for e in history if not e.get("empty_layer")]
    # A squashed image's history does not say which line made which layer.
    made = made if len(made) == len(digests) else [""] * len(digests)
    labels = field(config, "Labels", dict)
    return Image(
        name,
        ImageKind.OCI,
        str(platform_of(document) or ""),
        MappingProxyType(variables(items(config, "Env", str))),
        MappingProxyType({key: field(labels, key, str) for key in labels}),
        tuple(items(config, "Entrypoint", str)),
        tuple(items(config, "Cmd", str)),
        f"/{field(config, 'WorkingDir', str).strip('/')}",
        field(config, "User", str),
        tuple(Layer(at + 1, digest, made[at]) for at, digest in enumerate(digests)),
    )


def _instruction(created_by: str) -> str:
    """As it stood in the Dockerfile. The values of build arguments go: they are often secrets."""
    text = _BUILD_ARGUMENTS.sub("", created_by.strip().removesuffix(" # buildkit"))
    command = _SHELL.sub("", text)
    if command != text:
        command = command[6:] if command.startswith("#(nop)") else f"RUN {command}"
    return shown_command(command)
