"""A host as a program sees it from inside another root file system."""

from collections.abc import Mapping
from dataclasses import replace

from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options


def in_root(host: Host, environment: Mapping[str, str]) -> Host:
    """The root has its own files. The driver is the machine's, mounted where it will be found."""
    return replace(
        host,
        machine=None if host.live else host.machine,
        libc=None,
        libraries=None,
        compilers=None,
        driver=host.driver and replace(host.driver, folder=None, cached=True),
        environment=environment,
    )


def with_settings(environment: Mapping[str, str], options: Options) -> Mapping[str, str]:
    """After `--env`, and then `--library-path`."""
    if not options.env and options.library_path is None:
        return environment
    variables = dict(environment)
    for setting in options.env:
        name, equals, value = setting.partition("=")
        if not (equals and name.isascii() and name.isidentifier()) or "\0" in value:
            raise InputError(f"--env {name[:80]!r}: give NAME=VALUE")
        variables[name] = value
    if options.library_path is not None:
        variables.pop("LD_LIBRARY_PATH", None)
        if options.library_path:
            variables["LD_LIBRARY_PATH"] = options.library_path
    return variables
