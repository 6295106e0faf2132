"""What a host's driver can run."""

from gpuprobe.gpu.nvidia import toolkits
from gpuprobe.model.cuda import Cause, DriverNeed
from gpuprobe.model.host import Driver
from gpuprobe.model.version import Version


def level(driver: Driver) -> Version | None:
    """The newest CUDA that it supports in full. Its own word comes before the table's."""
    version = _version(driver)
    return driver.cuda or (toolkits.cuda_level(version) if version else None)


def newest_ptx(driver: Driver) -> Version | None:
    cuda = level(driver)
    release = toolkits.release(cuda) if cuda else None
    return release.ptx if release else None


def is_beyond_tables(driver: Driver) -> bool:
    version, newest = _version(driver), toolkits.releases()[-1]
    if driver.cuda:
        return driver.cuda > newest.version
    return version is not None and version.major > newest.driver.major


def satisfies(driver: Driver, need: DriverNeed) -> bool | None:
    """None where the tables or the host do not say."""
    if need.minimum is None:
        return None
    version = _version(driver)
    # WSL and Jetson number their drivers otherwise: there only the CUDA level tells.
    if driver.cuda and (version is None or toolkits.cuda_level(version) != driver.cuda):
        if need.cause is Cause.RUNTIME and toolkits.has_floor(need.cuda):
            return driver.cuda.major >= need.cuda.major
        return driver.cuda >= need.cuda
    if version is None:
        return None
    # A bare branch, as in `--driver 450`, stands for its newest release.
    return version >= need.minimum if "." in version.text else version.major >= need.minimum.major


def describe(driver: Driver) -> str:
    """As in "the host has driver 570.26 (CUDA 12.8)"."""
    version, cuda = _version(driver), level(driver)
    if version is None:
        return f"a driver for CUDA {cuda}" if cuda else "a driver"
    return f"driver {version}" + (f" (CUDA {cuda})" if cuda else "")


def _version(driver: Driver) -> Version | None:
    return driver.version or driver.kernel_version
