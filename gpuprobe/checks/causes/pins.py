"""What installed packages ask of one another's versions, and do not get."""

from gpuprobe.resolve.resolution import Resolution


def broken_requirement(resolution: Resolution, file: str, library: str) -> str | None:
    return resolution.origins.broken_requirement(file, library, resolution.processes.version)
