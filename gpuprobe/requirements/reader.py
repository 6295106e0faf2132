"""A saved requirements file, read back."""

from __future__ import annotations

from gpuprobe.formats import requirements_v1
from gpuprobe.formats.documents import REQUIREMENTS, decode, parse_object
from gpuprobe.fs.user_files import reading
from gpuprobe.model.errors import InputError
from gpuprobe.model.requirements import Requirements
from gpuprobe.requirements.floors import requirements_of


def read_requirements(path: str) -> Requirements:
    with reading(path) as data:
        members = REQUIREMENTS.members(parse_object(decode(data)))
        stated: Requirements = requirements_v1.SHAPE.read(members, "")
        # Only `builds` is judged, so a floor that was edited by hand would count for nothing.
        for name, derived in vars(requirements_of(stated.builds, stated.require_gpu)).items():
            if getattr(stated, name) != derived:
                raise InputError(f"its {name} does not follow from its builds; save it again")
        return stated
