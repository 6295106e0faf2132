"""The findings that format 1 of requirements stores as finished text.

Each is made on a made-up host and saved with that host's condition. Placeholders stand in its
words for what differs among the real hosts of that condition.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gpuprobe.model.driver_stack import LIBCUDA
from gpuprobe.model.finding import Finding
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER, Driver, Host, Libc, refuses_executable_stacks
from gpuprobe.model.renaming import Renaming
from gpuprobe.model.requirements import GlibcAge, Known, When
from gpuprobe.model.version import PAGE_ALIGNMENT_SINCE, Version

_DRIVER_FOLDER = "/run/<the driver's folder>"
_GLIBC = "2.999999"

NEWEST_GLIBC = Libc("glibc", Version(_GLIBC))
"""The made-up host's, for `When.NO_EXECUTABLE_STACK`."""
DRIVERS = {
    When.NO_DRIVER: None,
    When.DRIVER_IN_CACHE: Driver(folder=_DRIVER_FOLDER),
    When.DRIVER_ON_NIXOS: Driver(folder=NIXOS_DRIVER_FOLDER, cached=False),
    When.DRIVER_ELSEWHERE: Driver(folder=_DRIVER_FOLDER, cached=False),
}
"""The made-up host's, for each condition of the driver's place but `When.DRIVER_ON_PATH`."""
BARE_DRIVER = Driver(folder=_DRIVER_FOLDER, libraries=(LIBCUDA,))
"""The made-up host's, for `When.DRIVER_LACKS_LIBRARY`."""
PAGES = {When.PAGES_UNKNOWN: None, When.PAGES_16K: 16384, When.PAGES_64K: 65536}
"""The made-up host's page size. With 4K there is no such finding."""
GLIBCS = {
    GlibcAge.UNKNOWN: None,
    GlibcAge.BEFORE_2_35: Libc("glibc", Version("2.34")),
    GlibcAge.FROM_2_35: NEWEST_GLIBC,
}
"""The made-up host's, where the verdict on pages turns on it."""


def replay(known: Iterable[Known], host: Host, glibc: Version | None) -> Iterator[Finding]:
    """The stored findings that hold on a host, with its values for the placeholders."""
    conditions = {When.ALWAYS, _driver_condition(host)}
    conditions.update(when for when, size in PAGES.items() if size == host.page_size)
    if refuses_executable_stacks(glibc, host.environment):
        conditions.add(When.NO_EXECUTABLE_STACK)
    folder = host.driver.folder if host.driver else None
    fill_in = Renaming({_DRIVER_FOLDER: folder or "its folder", _GLIBC: str(glibc)})
    for when, finding, age in known:
        if age not in (None, _age_of(glibc)):
            continue
        if when is When.DRIVER_LACKS_LIBRARY:
            if host.driver and host.driver.lacks(finding.subject):
                yield fill_in(finding)
        elif when in conditions and (when is When.ALWAYS or not _searched(finding, folder)):
            yield fill_in(finding)


def _age_of(glibc: Version | None) -> GlibcAge:
    if glibc is None:
        return GlibcAge.UNKNOWN
    return GlibcAge.BEFORE_2_35 if glibc < PAGE_ALIGNMENT_SINCE else GlibcAge.FROM_2_35


def _driver_condition(host: Host) -> When:
    driver = host.driver
    if driver is None:
        return When.NO_DRIVER
    on_path = [each.rstrip("/") for each in host.environment.get("LD_LIBRARY_PATH", "").split(":")]
    if driver.folder is None or driver.folder in on_path:
        return When.DRIVER_ON_PATH
    if driver.cached:
        return When.DRIVER_IN_CACHE
    return When.DRIVER_ON_NIXOS if driver.folder == NIXOS_DRIVER_FOLDER else When.DRIVER_ELSEWHERE


def _searched(finding: Finding, folder: str | None) -> bool:
    """True if a search that found no driver looks just where this host keeps it."""
    places = finding.details.get("searched")
    return folder is not None and any(
        isinstance(each, dict) and each.get("folder") == folder
        for each in (places if isinstance(places, list) else ())
    )
