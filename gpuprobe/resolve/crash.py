"""What is at the place where a real import crashed."""

from __future__ import annotations

from gpuprobe.cpu.features import title
from gpuprobe.model.crash import CrashSite


def crash_site(library: str, offset: int, code: bytes) -> CrashSite:
    from gpuprobe.cpu.locate import site_in_file

    plain = CrashSite(library, offset, code.hex(" "))
    site = site_in_file(library, offset) if library else None
    if site is None:
        return plain
    return plain._replace(
        instruction=site.instruction,
        function=site.function,
        features=tuple(map(title, site.features)),
        level=site.level,
    )
