"""A saved requirements file, read back."""

from __future__ import annotations

import json
from dataclasses import fields
from typing import Any

from gpuprobe.formats.shapes import ShapeError
from gpuprobe.host.profile import values
from gpuprobe.inventory.text import read_bytes
from gpuprobe.model import limits
from gpuprobe.model.errors import InputError, LimitError
from gpuprobe.model.requirements import Requirements
from gpuprobe.requirements import KIND, SCHEMA
from gpuprobe.requirements.floors import requirements_of
from gpuprobe.requirements.format import REQUIREMENTS

_SAVE = "save one with `gpuprobe requires --format json`"


def read_requirements(path: str) -> Requirements:
    data = read_bytes(path, limits.TEXT_BYTES + 1)
    if data is None:
        raise InputError(f"{path}: cannot be read")
    if len(data) > limits.TEXT_BYTES:
        raise LimitError(f"{path}: requirements may have at most {limits.TEXT_BYTES >> 20} MiB")
    try:
        text = values.decode(data)
        values.parse_object(text)  # For its words on a torn file, and on a key given twice.
        return _read(json.loads(text))
    except (values.ProfileError, ShapeError) as error:
        raise InputError(f"{path}: {error}") from None
    except ValueError:
        raise InputError(f"{path}: has a number that is too long") from None


def _read(document: dict[str, Any]) -> Requirements:
    if document.pop("kind", None) != KIND:
        if "verdict" in document:
            raise ShapeError(f"is a report, not requirements; {_SAVE}")
        if {"cpu", "driver", "gpus"} & document.keys() and "builds" not in document:
            raise ShapeError("is a host's profile, not requirements; give it with --host")
        raise ShapeError(f"is not a requirements file; {_SAVE}")
    document.pop("$schema", None)
    schema = document.pop("schema", None)
    if type(schema) is not int or schema < 1:
        raise ShapeError(f"schema must be a whole number from 1, not {values.shown(schema)}")
    if schema > SCHEMA:
        raise ShapeError(
            f"has schema {schema}, which is newer than this gpuprobe reads ({SCHEMA}); "
            "upgrade gpuprobe"
        )
    stated: Requirements = REQUIREMENTS.read(document, "")
    derived = requirements_of(stated.builds, stated.require_gpu)
    for name in (field.name for field in fields(stated)):
        # Only `builds` is judged, so that a floor that was edited by hand would count for nothing.
        if getattr(stated, name) != getattr(derived, name):
            raise ShapeError(f"its {name} does not follow from its builds; save it again")
    return stated
