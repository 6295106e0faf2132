"""No result depends on the order of hosts, paths or questions, or on being asked for twice."""

import dataclasses
import random
import sys

import pytest

from gpuprobe import check
from gpuprobe.host.select import hosts_for
from gpuprobe.model.importance import Importance
from gpuprobe.model.options import Options
from gpuprobe.resolve.cpu import gather_cpu
from gpuprobe.resolve.gaps import loading_gaps
from gpuprobe.resolve.gpu.facts import gather_cuda
from gpuprobe.resolve.resolution import resolve
from tests.support import cuda
from tests.support.builder import Builder
from tests.support.fleet import AVX2, profile
from tests.support.resolving import resolved

UNPARSABLE = "from . import _C\nimport ctypes\nprint 'Python 2'\n"
HOSTS = {
    "new": {"cpu": "x86-64-v4", "driver": "580.65.06", "gpus": ["H100"]},
    "old-cpu": {"cpu": "x86-64", "driver": "580.65.06", "gpus": ["H100"]},
    "old-gpu": {"cpu": "x86-64-v4", "driver": "580.65.06", "gpus": ["V100"]},
    "older-gpu": {"cpu": "x86-64-v4", "driver": "580.65.06", "gpus": ["P100"]},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Packages that are traced for different reasons, each with a source that does not parse."""
    build = Builder(tmp_path_factory.mktemp("order"))
    runtime = cuda.runtime(build, "12.8")
    cuda.package(build, "sm_90", name="kernels", cudart=runtime)
    code = cuda.section("sm_90", "sm_80")
    build.extension("site/kernels/_extra", code, needs=[runtime], runpath=str(runtime.parent))
    build.extension("site/vectors/_C", AVX2)
    build.extension("site/healthy/_C")
    damaged = build.library("elsewhere/libdamaged.so")
    build.extension("site/broken/_C", needs=[damaged], runpath=str(damaged.parent))
    damaged.write_bytes(damaged.read_bytes()[:100])
    for name in ("kernels", "vectors", "healthy", "broken"):
        build.write(f"site/{name}/__init__.py", UNPARSABLE)
    first = build.library("site/preloads/libs/libfirst.so")
    for name in ("_C", "_later"):
        build.extension(f"site/preloads/{name}", needs=[first])
    build.library("site/preloads/libplugin.so")
    code = f"import ctypes\nctypes.CDLL('{first}')\nfrom . import _C"
    build.write("site/preloads/__init__.py", code)
    build.write("site/preloads/more.py", "def use():\n    from . import _later")
    for name, fields in HOSTS.items():
        profile(build.root / "hosts", name, **fields)
    return build.root


def checked(root, paths, hosts):
    return check(paths, hosts=[root / f"hosts/{name}.json" for name in hosts])


def gaps_on(report, host):
    return {(e.what, e.why) for e in report.not_checked if not e.hosts or host in e.hosts}


def unparsed_on(report, host):
    lines = (what for what, _ in gaps_on(report, host) if what.endswith(" may load"))
    return {line.split()[1].partition("/")[0] for line in lines}


def test_a_caveat_goes_to_each_host_whose_verdict_used_the_answer(root):
    together = checked(root, root / "site", HOSTS)

    for host, traced in {"new": [], "old-cpu": ["vectors"], "old-gpu": ["kernels"]}.items():
        alone = checked(root, root / "site", [host])
        assert unparsed_on(alone, host) == unparsed_on(together, host) == {"broken", *traced}


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_hosts_and_paths(root, seed):
    chance = random.Random(seed)
    paths = [root / "site", *sorted(root.glob("site/*/_C*.so"))]
    paths, hosts = chance.sample(paths, 4), chance.sample(sorted(HOSTS), 3)

    together = checked(root, paths, hosts)

    assert together.findings
    for host in hosts:
        alone = [checked(root, path, [host]) for path in paths]
        found = [each for each in together.findings if each.host == host]
        assert sorted(map(repr, found)) == sorted(repr(f) for e in alone for f in e.findings)
        assert gaps_on(together, host) == {gap for each in alone for gap in gaps_on(each, host)}


def on_old_host(root):
    options = Options(cpu="x86-64", driver="580.65.06", gpus=["V100"], python=sys.executable)
    return resolved(root / "site", hosts_for(options)[0], options)


def questions(resolution):
    entries = resolution.entries
    asks = {
        "gaps": lambda: list(loading_gaps(resolution)),
        "cpu": lambda: gather_cpu(resolution),
        "cuda": lambda: gather_cuda(resolution),
        "all cuda": lambda: gather_cuda(resolution, complete=True),
        "neediest": lambda: resolution.most_needed(entries[::-1]).path,
        "traces": lambda: len(resolution.traces),
        "failures": lambda: [(e.path, e.answer) for e in resolution.failures_of("broken")],
        "loads": lambda: [[each.path for each in entry.load.scope] for entry in entries],
    }
    for each in entries:
        asks[each.path, "least"] = lambda each=each: resolution.least_importance(each)
        asks[each.path] = lambda each=each: resolution.importance(each)
    return asks


def answers(resolution, seed):
    asks = list(questions(resolution).items())
    random.Random(seed).shuffle(asks)
    return {name: ask() for name, ask in asks}


def test_the_order_of_questions(root):
    first, *others = (answers(on_old_host(root), seed) for seed in range(8))

    levels = {each.level for each in first.values() if hasattr(each, "level")}
    assert levels >= {Importance.REQUIRED, Importance.OPTIONAL, Importance.UNUSED}
    assert all(each == first for each in others)


def test_resolving_again_with_the_same_caches(root):
    once = on_old_host(root)
    expected = answers(once, 0)

    again = resolve(once.build, once.target)

    assert answers(again, 1) == answers(once, 2) == expected


def test_an_answer_has_only_its_own_caveats(root):
    resolution = on_old_host(root)

    for entry in resolution.entries:
        sources = [caveat.path for caveat in resolution.importance(entry).caveats]
        own = [] if entry.package == "preloads" else [f"{entry.site}/{entry.package}/__init__.py"]
        assert sources == own
    assert [each.path for each in resolution.caveats] == [f"{root}/site/broken/__init__.py"]


def test_nothing_can_be_assigned(root):
    resolution = on_old_host(root)

    for record, field in ((resolution, "entries"), (resolution.entries[0], "load")):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(record, field, None)
