"""What is at the place where a real import crashed."""

from __future__ import annotations

from gpuprobe.cpu.architecture import features_for
from gpuprobe.model.crash import CrashSite


def crash_site(library: str, offset: int, code: bytes) -> CrashSite:
    from gpuprobe.cpu.locate import site_in_file

    place = (library, offset, code.hex(" "))
    if not library or (site := site_in_file(library, offset)) is None:
        return CrashSite(*place)
    features = tuple(map(features_for(site.machine).title, site.features))
    return CrashSite(*place, site.instruction, site.function, features, site.level)
