"""A wheel's tags against the target, with the running `packaging` as the oracle, and its files."""

import platform
import shutil
import sys

import pytest
from packaging.tags import parse_tag, sys_tags

import gpuprobe
from tests.support import cuda
from tests.support.fleet import NEEDS_2_25, profile, save

MACHINE, MINOR = platform.machine(), sys.version_info.minor
PYTHONS = ["py3-none", "py2-none", "cp38-abi3", f"cp3{MINOR + 1}-abi3", f"cp3{MINOR}-cp3{MINOR}t"]
LINUXES = ["linux", "manylinux1", "manylinux2014", "manylinux_2_99", "musllinux_1_2"]
TAGS = [
    *(f"{each}-linux_{MACHINE}" for each in (*PYTHONS, f"cp3{MINOR}-cp3{MINOR}", "pp310-none")),
    *(f"py3-none-{each}_{MACHINE}" for each in LINUXES),
    *(f"py2.py3-none-{each}" for each in ("any", "win_amd64", "manylinux2014_s390x")),
]


def wheel(build, tag):
    build.write("site/pkg/__init__.py")
    made = shutil.make_archive(build.root / "made", "zip", build.root / "site")
    return shutil.move(made, build.root / f"pkg-1.0-{tag}.whl")


def judged(path, **options):
    return [each[1:] for each in cuda.judged(gpuprobe.check(path, **options), "wheel-tag")]


@pytest.mark.parametrize("tag", TAGS)
def test_a_wheel_fails_exactly_where_pip_refuses_it(build, tag):
    refused, file = parse_tag(tag).isdisjoint(sys_tags()), wheel(build, tag)

    assert [severity for severity, _ in judged(file)] == ["error"] * refused
    assert judged(save(build.root / "open.json", file)) == judged(file)
    assert judged(save(build.root / "bound.json", file, python=sys.executable)) == judged(file)


@pytest.mark.parametrize(("libc", "fits"), [("2.28", 1), ("2.27", 0), ("musl", 0), (None, 1)])
def test_a_profile_is_judged_by_what_it_states(build, libc, fits):
    file = wheel(build, "py3-none-manylinux_2_28_aarch64")
    host = profile(build.root, "node", libc=libc)

    assert bool(judged(file, hosts=host)) is not bool(fits)
    assert judged(save(build.root / "saved.json", file), hosts=host) == judged(file, hosts=host)


def test_a_file_that_needs_more_than_the_tag_promises_is_a_warning(build):
    build.extension("site/pkg/_C", NEEDS_2_25)
    false, true = (wheel(build, f"py3-none-manylinux_2_{n}_{MACHINE}") for n in (17, 25))
    saved = save(build.root / "saved.json", false)

    assert judged(false) == judged(saved) == [("warning", f"manylinux_2_17_{MACHINE}")]
    assert judged(true) == []


def test_a_module_that_is_refused_for_the_same_cause_is_the_one_finding(build):
    build.extension("site/pkg/_C", suffix=f".cpython-38-{MACHINE}-linux-gnu.so")
    build.write("site/pkg/__init__.py", "from . import _C\n")
    made = shutil.make_archive(build.root / "made", "zip", build.root / "site")
    file = shutil.move(made, build.root / f"pkg-1.0-cp38-cp38-linux_{MACHINE}.whl")

    for path in (file, save(build.root / "saved.json", file)):
        assert [each.rule for each in gpuprobe.check(path).errors] == ["python-abi"]


@pytest.mark.parametrize(("flag", "found"), [("t", [("error", "abi3")]), ("", [])])
def test_an_installed_abi3_wheel_is_not_for_free_threaded_python(build, flag, found):
    lib = f"env/lib/python3.14{flag}"
    build.program(f"env/bin/python3.14{flag}")
    build.extension(f"{lib}/lib-dynload/math", suffix=f".cpython-314{flag}-{MACHINE}-linux-gnu.so")
    module = build.extension(f"{lib}/site-packages/pkg/_C", suffix=".abi3.so")
    build.write(f"{lib}/site-packages/pkg/__init__.py", "from . import _C\n")
    info = build.distribution("pkg", "1.0", [module], site=f"{lib}/site-packages")
    (info / "WHEEL").write_text(f"Tag: cp39-abi3-linux_{MACHINE}\n")

    assert judged(build.root / "env") == found
