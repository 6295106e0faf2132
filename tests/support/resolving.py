"""A build's resolution, for the tests that look below the findings."""

from gpuprobe.model.host import Host
from gpuprobe.model.options import Options
from gpuprobe.resolve.builds import open_build, target_caches
from gpuprobe.resolve.resolution import resolve
from gpuprobe.resolve.target import Target


def resolved(path, host=None, options=None):
    host, options = host or Host(live=True), options or Options()
    with open_build(str(path), options, target_caches(options, host), host) as opened:
        return resolve(opened.build, Target(host, options, opened.caches))
