"""Profiles as they are saved, as people type them, and as they get damaged."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuprobe.api.host import host_profile, probe_host
from gpuprobe.cpu.x86_64.features import FEATURES
from gpuprobe.host import profile
from gpuprobe.host.profile.files import read_profiles
from gpuprobe.host.profile.reader import ProfileReader
from gpuprobe.model import limits
from gpuprobe.model.errors import InputError, LimitError
from gpuprobe.model.host import Cpu, Driver, Gpu, Host, Libc
from gpuprobe.model.version import Version
from tests.support.machines import H100, T4, libcuda, nvml

# Never edit this sample: every release must read it as this one does.
FORMAT_1 = Path(__file__).with_name("format-1.json")
SAVED = FORMAT_1.read_text()
SCHEMA = json.loads(Path(profile.__file__).with_name("profile.schema.json").read_text())


def read(text):
    return ProfileReader().read(text if isinstance(text, bytes) else text.encode(), "node")


def test_format_1_stays_readable():
    features = "cx16 lahf_lm popcnt sse3 ssse3 sse4_1 sse4_2 avx xsave aes"
    versions = map(Version, ("595.45.04", "570.10", "13.2"))

    assert read_profiles([FORMAT_1]) == (
        Host(
            machine="x86_64",
            cpu=Cpu("Intel(R) Xeon(R) CPU E5-2670 0 @ 2.60GHz", frozenset(features.split()), 2),
            libc=Libc("glibc", Version("2.30")),
            libraries={"libc.so.6": ("GLIBC_2.2.5", "GLIBC_2.30"), "libexpat.so.1": ()},
            driver=Driver(*versions, "/usr/local/cuda/compat", False, True, (535, 570)),
            driver_known=True,
            gpus=(Gpu("Tesla T4", 75, 15 << 30), Gpu("NVIDIA H100 80GB HBM3")),
            amd_gpus=(),
            environment={"LD_LIBRARY_PATH": "/usr/local/cuda/compat"},
            system="Example Linux",
        ),
    )


def test_no_feature_is_judged_that_format_1_did_not_probe():
    """Stored profiles would seem to lack it. A new feature needs a new schema, and a reader that
    does not take an older profile's silence for "no"."""
    probed = """
        cx16 lahf_lm popcnt sse3 ssse3 sse4_1 sse4_2 avx avx2 bmi1 bmi2 f16c fma lzcnt movbe
        xsave avx512f avx512bw avx512cd avx512dq avx512vl adx aes avx512_bf16 avx512_bitalg
        avx512_fp16 avx512_vbmi2 avx512_vnni avx512_vpopcntdq avx512ifma avx512vbmi avx_vnni
        fma4 gfni pclmulqdq rdrand rdseed sha_ni sse4a tbm vaes vpclmulqdq xop
    """

    assert set(FEATURES) <= set(probed.split())


def test_a_saved_profile_is_this_machine_and_holds_no_secret(build, monkeypatch):
    libcuda(build, "driver")
    folder = str(nvml(build, "driver", gpus=(H100, T4)))
    monkeypatch.setenv("LD_LIBRARY_PATH", folder)
    monkeypatch.setenv("API_TOKEN", "hunter2")
    machine = probe_host()

    saved = json.dumps(host_profile(machine))

    jsonschema.validate(json.loads(saved), SCHEMA)
    environment = {"LD_LIBRARY_PATH": folder}
    expected = replace(machine.host, live=False, environment=environment, system=machine.system)
    assert read(saved) == expected
    assert "GLIBC_2.17" in read(saved).libraries["libc.so.6"]
    assert "hunter2" not in saved


def test_a_saved_profile_lists_the_libraries_that_its_driver_has(build, monkeypatch):
    libcuda(build, "driver")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvml(build, "driver")))
    build.library("driver/libnvidia-encode.so.1")
    build.write("driver/libnvcuvid.so.1", "")

    driver = read(json.dumps(host_profile(probe_host()))).driver

    assert {"libcuda.so.1", "libnvidia-ml.so.1", "libnvidia-encode.so.1"} <= set(driver.libraries)
    assert driver.lacks("libnvcuvid.so.1")


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + SAVED.encode(),
        SAVED.encode("utf-16"),
        SAVED.replace("\n", "\r\n"),
        SAVED.replace('"gpus"', '"GPUs"').replace("kernel_version", "Kernel-Version"),
        SAVED.replace("sm_75", "SM_75").replace("x86_64", "AMD64").replace("avx", "AVX"),
        re.sub(r'"(2\.30|570\.10|13\.2)"', r"\1", SAVED).replace('"sm_75"', "7.5"),
        json.dumps(json.loads(SAVED), sort_keys=True),
        SAVED.replace('"cores"', '"libraries": {}, "a later addition"'),
    ],
    ids=["BOM", "UTF-16", "CRLF", "keys", "values", "numbers", "sorted", "about"],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(data):
    assert read(data) == read(SAVED)


def test_a_short_profile():
    text = '{"cpu": "x86-64-v2", "libc": 2.30, "driver": 570.10, "gpus": ["T4", 8.6]}'

    host = read(text)

    jsonschema.validate(json.loads(text), SCHEMA)
    assert (host.machine, host.cpu.level, str(host.libc.version)) == ("x86_64", 2, "2.30")
    assert host.driver == Driver(Version("570.10"))
    assert [gpu.capability for gpu in host.gpus] == [75, 86]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{}", Host()),
        ('{"driver": null, "gpus": []}', Host(driver_known=True, gpus=(), amd_gpus=())),
        ('{"driver": "None", "gpu": "none"}', Host(driver_known=True, gpus=(), amd_gpus=())),
        ('{"glibc": "2.17"}', Host(libc=Libc("glibc", Version("2.17")))),
        ('{"libc": "musl"}', Host(libc=Libc("musl"))),
        ('{"arch": "arm64"}', Host(machine="aarch64")),
        ('{"arch": "ARMv8.2-A", "cpu": "a new chip"}', Host(machine="aarch64")),
        ('{"cpu": "AWS Graviton9"}', Host(machine="aarch64")),
        ('{"cpu": {"name": "Neoverse-V9", "flags": "sve2 aes"}}', Host(machine="aarch64")),
        ('{"arch": "linux/arm64", "cpu": {"flags": "sve2 aes"}}', Host(machine="aarch64")),
        ('{"cpu": "POWER9"}', Host(machine="ppc64le")),
        ('{"gpus": ["4x A100"]}', Host(amd_gpus=(), gpus=(Gpu("A100", 80),))),
        ('{"gpus": [{"model": "A100", "count": 4}]}', Host(amd_gpus=(), gpus=(Gpu("A100", 80),))),
        ('{"gpus": {"name": "Tesla T4"}}', Host(amd_gpus=(), gpus=(Gpu("Tesla T4", 75),))),
        (
            '{"gpus": [{"name": "Z9", "capability": "sm_170"}]}',
            Host(amd_gpus=(), gpus=(Gpu("Z9", 170),)),
        ),
        (
            '{"driver": {"folder": "/run/opengl-driver/lib/"}}',
            Host(driver=Driver(folder="/run/opengl-driver/lib", cached=False), driver_known=True),
        ),
    ],
)
def test_what_is_left_out_is_unknown(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (SAVED[:300], "is cut short"),
        (SAVED[: SAVED.index("}") + 1], "is cut short"),
        (SAVED[:-20], "is cut short"),
        (SAVED + SAVED, r"not valid JSON.*line 31"),
        ('{"cpu":\xa0"haswell"}', "no-break space.*column 8"),
        ('{"cpu": "haswell",}', r"not valid JSON.*comma.*line 1"),
        ("// node 1\n{}", "no comments"),
        ("Welcome to node1!\n{}", "starts with 'Welcome"),
        ("[]", "not a JSON object"),
        ("[" * 100_000, "nested too deeply"),
        ('{"schema": 2, "npus": []}', "schema 2, which is newer"),
        ('{"schema": true}', "schema must be a whole number"),
        ('{"schema": 1, "verdict": "pass"}', "is a report"),
        ('{"drivr": "580"}', "unknown key 'drivr'; did you mean driver"),
        ('{"driver": {"verson": "580"}}', "unknown key 'verson' in driver"),
        ('{"cpu": "haswell", "cpu": "nehalem"}', "'cpu' twice"),
        ('{"gpu": "T4", "GPUs": "V100"}', "'gpus' twice"),
        ('{"cpu": "haswel"}', "did you mean haswell"),
        ('{"cpu": {"level": "x86-64-v3", "features": ["sse3"]}}', "amount to x86-64;"),
        ('{"cpu": "haswell", "architecture": "aarch64"}', "but architecture is aarch64"),
        ('{"cpu": "Graviton3", "architecture": "x86_64"}', "but architecture is x86_64"),
        ('{"cpu": "Ryzen 7 7735U"}', "unknown CPU"),
        ('{"gpus": "4x A1O0"}', "gpus: unknown GPU 'A1O0'"),
        ('{"architecture": "x68_64"}', "unknown architecture"),
        ('{"driver": 12.8}', "CUDA version"),
        ('{"driver": {"folder": "lib"}}', "absolute"),
        ('{"gpus": ["RTX 4O90"]}', "gpus: unknown GPU.*4090"),
        ('{"gpus": [{"name": "T4", "memory": "16 GB"}]}', "in bytes"),
        ('{"driver": {"folder": "/usr/../\\ud800"}}', "half of a character"),
        ('{"libc": "2.x"}', "must be a version"),
        ('{"libraries": ["libc.so.6"]}', "libraries must be an object"),
        ('{"libraries": {"libc.so.6": [null]}}', "list of texts"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_profile_is_refused_with_its_file_and_cause(build, text, cause):
    file = build.write("node.json", text)

    with pytest.raises(InputError, match=f"^{re.escape(str(file))}: .*{cause}") as raised:
        read_profiles([FORMAT_1, file])

    assert "\n" not in str(raised.value)


def test_what_is_not_a_readable_file_is_refused(build, monkeypatch):
    os.mkfifo(build.root / "pipe")
    monkeypatch.setattr(limits, "TEXT_BYTES", 100)
    for path, cause in {
        build.root / "absent": "no such profile",
        build.root / "pipe": "is empty",
        build.root: "holds no profile",
        "/dev/zero": "is a device",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_profiles([path])
    with pytest.raises(LimitError):
        read_profiles([FORMAT_1])


def test_names_follow_the_order_given_and_stay_apart(build):
    for path in ("fleet/b.json", "fleet/a.JSON", "fleet/.a.json", "other/b.json"):
        build.write(path, "{}")
    build.write("fleet/README", "not a profile")
    named = build.write("x.json", '{"name": "login"}')
    fleet, other = build.root / "fleet", build.root / "other/b.json"

    hosts = read_profiles([named, fleet, "nixos", other, named])

    assert [host.name for host in hosts] == ["login", "a", f"{fleet}/b.json", "nixos", str(other)]


def test_equal_profiles_share_their_library_table(build):
    build.write("a.json", SAVED)
    build.write("b.json", SAVED.replace('"cores": 16', '"cores": 8'))
    build.write("c.json", json.dumps(json.loads(SAVED), sort_keys=True))
    build.write("d.json", SAVED.replace("libexpat", "libother"))

    a, b, c, d = read_profiles([build.root])

    assert len({a, b, c, d}) == 2
    assert a.libraries is b.libraries is c.libraries
    assert "libother.so.1" in d.libraries


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value[key], (*path, key))


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(list(_places(json.loads(SAVED)))[1:]), _VALUES)
def test_any_value_anywhere_gives_a_host_or_one_line(place, value):
    inner = document = json.loads(SAVED)
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value

    try:
        assert isinstance(hash(read(json.dumps(document))), int)
    except InputError as error:
        assert "\n" not in str(error)
