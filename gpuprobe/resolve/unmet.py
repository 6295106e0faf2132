"""Declared requirements that the installed versions violate. Absent packages are not among them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.model.build import Distribution, Installer, Layout, Origin
from gpuprobe.packages import metadata
from gpuprobe.packages.ranges import within
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.tables import rows

_LINE = re.compile(r"([\w.-]++)\s*+(?:\[[^\]]*+\])?\s*+\(?([^;()]*+)\)?\s*+(?:;(.*))?")
_FOR_PYTHON = re.compile(r"""\s*python_version\s*([<>=!]=?)\s*["']([0-9.]+)["']\s*""")
_LONGEST = 2000
_FOR_EXTRA = re.compile(r"""\bextra\s*==\s*["']([^"']*)""")


class Unmet(NamedTuple):
    """One package's requirement, and the version that it gets."""

    asker: Origin
    provider: Origin
    requirement: str
    record: str
    """The file that states it."""
    native: bool
    """Either side has native code."""
    distribution: Distribution | None
    """The asker's, if it is a Python package."""


def unmet_requirements(
    resolution: Resolution, packages: dict[str, list[Distribution]]
) -> Iterator[Unmet]:
    """Of the build's own packages; with `--import`, of any on the path."""
    build = resolution.build
    if build.layout in (Layout.WHEEL, Layout.FILE):
        return  # Installing a wheel installs what it requires.
    implied = rows("resolve/implied_requirements.txt") if packages else []
    for name, (asker, *stale) in packages.items():
        if not stale and (resolution.options.imports or f"{asker.site}/".startswith(build.inside)):
            own = [row[1:] for row in implied if row[0] == name]
            yield from _of_distribution(resolution, asker, packages, own)
    if build.layout is Layout.CONDA:
        yield from _of_conda(resolution, packages)


def _of_distribution(
    resolution: Resolution,
    asker: Distribution,
    packages: dict[str, list[Distribution]],
    implied: list[list[str]],
) -> Iterator[Unmet]:
    lines = metadata.requirements(asker, resolution.fs)
    lines += tuple(each for row in implied for each in _implied(asker, lines, *row))
    lines += tuple(_of_own_parts(asker, lines, packages))
    python, machine = resolution.processes.version, resolution.host.machine
    doubtful = tuple(line for line in lines if _may_be_unmet(line, packages, python))
    if not doubtful:
        return
    from gpuprobe.packages.declared import parse

    told = {asker.name}
    for wanted in parse(doubtful):
        present = packages.get(wanted.name, [])
        if wanted.name in told or not present:
            continue
        # Without the interpreter, a marker would be judged by gpuprobe's own.
        known = python or "python" not in str(wanted.marker)
        applies = known and wanted.applies(python, machine)
        if applies and all(wanted.rejects(each.version) for each in present):
            told.add(wanted.name)
            pair = _origin(resolution, asker), _origin(resolution, present[0])
            # conda's packagers restate the ranges, and those are the ones that hold.
            if any(each.installer is not Installer.CONDA for each in pair):
                native = any(_is_native(resolution, each) for each in (asker, present[0]))
                yield Unmet(*pair, wanted.text, f"{asker.metadata}/METADATA", native, asker)


def _implied(asker: Distribution, lines: tuple[str, ...], kind: str, value: str) -> Iterator[str]:
    if kind == "requires":
        yield value.replace("{version}", asker.version.partition("+")[0])
    for line in lines if kind == "oldest" else ():
        if (extra := _FOR_EXTRA.search(line)) and metadata.normal_name(extra[1]) == value:
            yield line.partition(";")[0].replace("==", ">=")


def _of_own_parts(
    asker: Distribution, lines: tuple[str, ...], packages: dict[str, list[Distribution]]
) -> Iterator[str]:
    """A part such as psycopg-binary is installed for the sake of an extra, so one must take it."""
    for name in (each for each in packages if each.startswith(f"{asker.name}-")):
        parsed = filter(None, (_LINE.fullmatch(line[:_LONGEST]) for line in lines))
        bounds = [each[2] for each in parsed if metadata.normal_name(each[1]) == name]
        if all(within(packages[name][0].version, each) is False for each in bounds):
            yield from (name + each for each in bounds[:1])


def _may_be_unmet(
    line: str, packages: dict[str, list[Distribution]], python: tuple[int, int] | None
) -> bool:
    """Which extras were asked for is not recorded, so they count as not asked for."""
    parts = None if len(line) > _LONGEST or _FOR_EXTRA.search(line) else _LINE.fullmatch(line)
    if not parts:
        return False
    marker = _FOR_PYTHON.fullmatch(parts[3] or "")
    if marker and python and within(f"{python[0]}.{python[1]}", marker[1] + marker[2]) is False:
        return False
    present = packages.get(metadata.normal_name(parts[1]), ())
    return bool(present) and not any(within(each.version, parts[2]) for each in present)


def _of_conda(resolution: Resolution, packages: dict[str, list[Distribution]]) -> Iterator[Unmet]:
    from gpuprobe.packages.conda import CondaPrefix

    prefix = CondaPrefix(resolution.fs, resolution.build.root)
    by_name: dict[str, list[Origin]] = {}
    for package in prefix.files:
        by_name.setdefault(package.name, []).append(package)
    # pip replaces a package and leaves conda's record of it.
    replaced = {
        name: Origin(Installer.PIP, name, packages[name][0].version)
        for name in by_name.keys() & packages.keys()
        if all(resolution.origins.installer_name(each) in ("pip", "uv") for each in packages[name])
        and all(each.version != packages[name][0].version for each in by_name[name])
    }
    by_name |= {name: [origin] for name, origin in replaced.items()}
    for asker, record in prefix.files.items():
        for name, bounds in prefix.depends(asker) if by_name[asker.name] == [asker] else ():
            present = by_name.get(name, [])
            if present and all(within(each.version, bounds) is False for each in present):
                native = any(map(prefix.has_native_code, (asker, present[0])))
                native |= name in replaced and _is_native(resolution, packages[name][0])
                text = name + ("" if bounds[0] in "<>=!~" else "==") + bounds
                own = packages.get(metadata.normal_name(asker.name), [None])[0]
                yield Unmet(asker, present[0], text, record, native, own)


def _origin(resolution: Resolution, distribution: Distribution) -> Origin:
    installer = resolution.origin(f"{distribution.metadata}/METADATA").installer
    if installer not in (Installer.NIX, Installer.CONDA):
        named = resolution.origins.installer_name(distribution)
        system = named in ("debian", "dpkg", "rpm") or distribution.site.startswith("/usr/lib")
        installer = Installer.SYSTEM if system and named not in ("pip", "uv") else Installer.PIP
    elif resolution.origins.installer_name(distribution) in ("pip", "uv"):
        installer = installer if installer is Installer.NIX else Installer.PIP
    return Origin(installer, distribution.name, distribution.version)


def _is_native(resolution: Resolution, distribution: Distribution) -> bool:
    return any(metadata.recorded_libraries(distribution, resolution.fs))
