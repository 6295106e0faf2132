"""A build's resolution, for the tests that look below the findings."""

from gpuprobe.model.host import Host
from gpuprobe.model.options import Options
from gpuprobe.resolve.builds import open_build
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.resolution import resolve
from gpuprobe.resolve.target import Target


def resolved(path, host=None, options=None):
    host, options = host or Host(live=True), options or Options()
    with open_build(str(path), options, Caches.of(options), host) as opened:
        return resolve(opened.build, Target(host, options, opened.caches))
