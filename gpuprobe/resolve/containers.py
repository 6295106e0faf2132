"""The host as a started image sees it, under the runtime that is judged and under the others."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import replace

from gpuprobe.model.container import Runtime
from gpuprobe.model.host import Driver, Host
from gpuprobe.resolve.target import Target
from gpuprobe.runtimes.choice import other_runtimes, runtime_for


def runtime_of(target: Target) -> Runtime:
    assert target.image
    return runtime_for(target.image, target.host, target.options)


def with_driver(target: Target) -> Target:
    """Without a driver no runtime does anything. But whoever names one on a machine that only
    builds images asks about a host that has one."""
    options, outside = target.options, target.outside
    assert outside
    asked = options.runtime is not None and options.driver is None and not options.require_gpu
    if outside.driver or (asked and outside.live):
        return under(target, runtime_of(target))
    return target


def alternatives(target: Target, without: Set[Runtime | None]) -> Iterator[Target]:
    """Other ways in which it may be started: with a driver where this host shows none, and by the
    other common runtimes where none is settled."""
    assert target.image
    if target.host.container is None:
        yield under(target, runtime_of(target))
    others = other_runtimes(target.image, target.host, target.options)
    yield from (under(target, each) for each in others if each not in without)


def under(target: Target, runtime: Runtime) -> Target:
    from gpuprobe.runtimes.injection import Injection

    outside = target.outside
    assert outside and target.image
    driver, host = outside.driver or Driver(), target.host
    injection = Injection(target.caches.store, outside, driver, target.image.platform)
    container = injection.by(runtime, host.environment)
    driver = replace(driver, folder=container.folder, cached=False)
    inside: Host = replace(host, container=container, driver=driver, driver_known=True)
    if outside.driver is None and not host.gpus:
        inside = replace(inside, gpus=None)
    return Target(inside, target.options, target.caches, outside)
