"""An image under each runtime: the verdicts, their words and their fixes."""

import json
import subprocess
import sys

import pytest

import gpuprobe
from gpuprobe.model.errors import InputError
from tests.support import clusters, images
from tests.support.images import SITE, layer

GPU = {"driver": "580.65.06", "gpus": "H100"}
RUNTIMES = ("cdi", "legacy", "gke", "apptainer", "enroot")
ON_GKES_PATH = {"LD_LIBRARY_PATH": "/usr/local/nvidia/lib64"}
FOR_ENROOT = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
STUBS, COMPAT = "/usr/local/cuda/lib64/stubs", "usr/local/cuda/compat"
UNREACHABLE, MISMATCH = ("error", "driver-unreachable"), ("error", "driver-mismatch")


def told(path, **options):
    return [(each.severity, each.rule) for each in gpuprobe.check(path, **GPU | options).findings]


def steps(path, **options):
    plan = gpuprobe.fix(path, **GPU | options)
    return [(each.dockerfile, each.verified) for each in plan.steps]


def test_without_gkes_folder_on_the_path_it_passes_for_cdi_and_fails_for_gke(image):
    assert told(image(), runtime="cdi") == []

    (error,) = gpuprobe.check(image(), runtime="gke", **GPU).findings

    assert (error.severity, error.rule, error.details["runtime"]) == (*UNREACHABLE, "gke")
    assert error.fix == "ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64"
    assert steps(image(), runtime="gke") == [(error.fix, True)]
    assert told(image(**ON_GKES_PATH), runtime="gke") == []


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_stubs_on_the_library_path_fail(image, runtime):
    variables = ON_GKES_PATH | FOR_ENROOT
    assert told(image(**variables), runtime=runtime) == []

    variables["LD_LIBRARY_PATH"] = f"{STUBS}:/usr/local/nvidia/lib64"

    assert told(image(**variables), runtime=runtime) == [("error", "stub-driver")]
    line = "ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64"
    assert steps(image(**variables), runtime=runtime) == [(line, True)]


def test_stubs_behind_gkes_folder_fail_only_where_that_is_empty(image):
    made = image(LD_LIBRARY_PATH=f"/usr/local/nvidia/lib64:{STUBS}")

    assert told(made, runtime="gke") == []
    assert told(made, runtime="cdi") == told(made) == [("error", "stub-driver")]


def test_a_failure_under_another_runtime_is_a_note(image):
    (note,) = gpuprobe.check(image(), **GPU).findings

    assert (note.severity, note.rule) == ("note", "driver-unreachable")
    assert note.message.startswith("under gke: server needs libcuda.so.1")
    assert note.fix == "ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64"
    assert told(image(**ON_GKES_PATH)) == []


def test_on_a_machine_that_only_builds_images(image, monkeypatch):
    monkeypatch.setattr("gpuprobe.host.driver._has_driver", lambda *_: False)
    here = {"driver": None, "gpus": ()}

    assert told(image(), runtime="cdi", **here) == []
    assert told(image(), runtime="gke", **here) == [UNREACHABLE]
    assert told(image(), runtime="gke", driver="none")[0] == ("warning", "driver-unreachable")
    assert ("note", "driver-unreachable") in told(image(), **here)
    assert told(image(LD_LIBRARY_PATH=STUBS), **here) == [
        ("warning", "stub-driver"),
        ("note", "driver-missing"),
    ]


def test_the_default_follows_the_images_kind(base, tmp_path):
    def runtimes(path):
        return [each.details["runtime"] for each in gpuprobe.check(path, **GPU).errors]

    start = 'cd "/" && unset OLDPWD\nexec /usr/bin/server\n'
    assert runtimes(images.squashfs(tmp_path / "a.sqsh", [*base, layer({"etc/rc": start})])) == [
        "enroot"
    ]
    files = {
        ".singularity.d/env/10-docker.sh": f"export LD_LIBRARY_PATH={STUBS}\n",
        ".singularity.d/runscript": "OCI_ENTRYPOINT=''\nOCI_CMD='\"/usr/bin/server\"'\n",
    }
    assert runtimes(images.sif(tmp_path / "a.sif", [*base, layer(files)])) == ["apptainer"]


def test_enroot_needs_both_variables(image):
    assert told(image(), runtime="enroot") == [UNREACHABLE]
    assert told(image(NVIDIA_VISIBLE_DEVICES="all"), runtime="enroot") == [UNREACHABLE]
    assert told(image(), runtime="enroot", env=[*map("=".join, FOR_ENROOT.items())]) == []
    assert steps(image(), runtime="enroot") == [
        ("ENV NVIDIA_VISIBLE_DEVICES=all", True),
        ("ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility", True),
    ]


def needing(build, *names):
    """The files of /usr/bin/app, which needs libraries that are not among them."""
    program = build.program("app", needs=[build.library(each) for each in names])
    return {"usr/bin/app": program}


def test_capabilities_count_only_for_the_hook(image, build):
    files = needing(build, "libnvcuvid.so.1", "libnvidia-encode.so.1")
    made = image(files, "/usr/bin/app", **ON_GKES_PATH)
    assert told(made, runtime="cdi") == []
    assert told(made) == [("note", "driver-unreachable")]

    assert told(made, runtime="legacy") == [UNREACHABLE]
    line = "ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video"
    assert steps(made, runtime="legacy") == [(line, True)]


@pytest.mark.parametrize(
    ("name", "expected"), [("libcuda.so", []), ("libnvidia-ml.so", [UNREACHABLE])]
)
def test_the_hook_makes_few_names_without_a_version(image, build, name, expected):
    assert told(image(needing(build, name), "/usr/bin/app"), runtime="legacy") == expected


def test_an_entry_point_that_runs_ldconfig_leaves_gke_in_doubt(image):
    made = image({"start": '#!/bin/sh\nldconfig\nexec "$@"\n'}, "/start /usr/bin/server")

    assert told(made, runtime="gke") == [("warning", "driver-unreachable")]


def test_python_code_that_opens_the_driver(tmp_path):
    source = {f"{SITE}/app/__init__.py": "import ctypes\nctypes.CDLL('libcuda.so.1')\n"}
    made = images.oci_archive(tmp_path / "image.tar", [images.python_layer(), layer(source)])

    assert told(made, runtime="cdi", imports="app") == []
    assert told(made, runtime="gke", imports="app") == [UNREACHABLE]
    assert told(made, runtime="gke") == [("warning", "driver-unreachable")]


@pytest.mark.parametrize(
    ("conf", "cdi"),
    [
        ("00-cuda-compat.conf", [MISMATCH]),
        ("cuda-compat.conf", [("warning", "driver-mismatch")]),
        ("zzz-compat.conf", []),
    ],
)
def test_an_image_that_forces_its_old_compat_library(image, libcuda, conf, cdi):
    made = image({**libcuda(COMPAT, "575.57.08", [535]), f"etc/ld.so.conf.d/{conf}": f"/{COMPAT}"})

    assert told(made, runtime="cdi") == cdi
    assert told(made, runtime="legacy") == told(made, runtime="apptainer") == []
    for found in gpuprobe.check(made, runtime="cdi", **GPU).findings:
        assert "error 803" in found.message
        assert found.fix.startswith(f"take /{COMPAT} out of the image's /etc/ld.so.conf.d/{conf}")


@pytest.mark.parametrize(("system", "expected"), [("Ubuntu 24.04", [MISMATCH]), ("Rocky 9", [])])
def test_the_hosts_system_tells_where_cdi_puts_the_driver(image, libcuda, build, system, expected):
    files = {**libcuda(COMPAT, "575.57.08", [535]), "etc/ld.so.conf.d/cuda.conf": f"/{COMPAT}"}
    node = clusters.node("a")
    node["status"]["nodeInfo"]["osImage"] = system
    nodes = build.write("nodes.json", clusters.cluster(node))

    assert told(image(files), runtime="cdi", hosts=nodes) == expected


@pytest.mark.parametrize(
    ("runtime", "driver", "accepts", "wins"),
    [
        ("cdi", "535.216.03", [535, 570], True),
        ("cdi", "550.54.14", [535, 570], False),
        ("cdi", "550.54.14", None, True),
        ("cdi", "580.65.05", [580], True),
        ("cdi", "580", [580], False),
        ("cdi", "590.44.01", [590], False),
        ("legacy", "550.54.14", [535, 570], True),
        ("legacy", "580.65.05", [580], False),
        ("enroot", "535.216.03", [535, 570], True),
        ("gke", "535.216.03", [535, 570], False),
        ("apptainer", "535.216.03", [535, 570], False),
    ],
)
def test_when_the_runtime_prefers_the_compat_library(
    image, libcuda, runtime, driver, accepts, wins
):
    made = image(libcuda(COMPAT, "580.65.06", accepts), **ON_GKES_PATH, **FOR_ENROOT)

    tree = gpuprobe.tree(made, runtime=runtime, driver=driver)

    (path,) = [each.path for each in tree.needs if each.name == "libcuda.so.1"]
    assert path.startswith(f"/{COMPAT}/") == wins


def test_a_preferred_compat_library_fails_on_a_geforce(image, libcuda):
    made, older = image(libcuda(COMPAT, "580.65.06", [535])), {"driver": "535.216.03"}
    assert told(made, runtime="cdi", **older) == []

    (error,) = gpuprobe.check(made, runtime="cdi", gpus="RTX 4090", **older).errors

    assert "error 804" in error.message
    assert error.fix == f"upgrade the host's driver, or delete /{COMPAT} from the image"


def test_gkes_mount_hides_the_images_own_files(image, build):
    files = needing(build, "libown.so.1") | {
        "usr/local/nvidia/lib/libown.so.1": build.root / "libown.so.1"
    }
    made = image(files, "/usr/bin/app", LD_LIBRARY_PATH="/usr/local/nvidia/lib")

    assert told(made, runtime="cdi") == []
    assert told(made, runtime="gke") == [("error", "missing-library")]


def test_a_stale_cache_matters_where_it_is_not_rebuilt(image, build):
    files = needing(build, "libown.so.1", "libcuda.so.1")
    files |= {
        "opt/lib/libown.so.1": build.root / "libown.so.1",
        "etc/ld.so.conf.d/a.conf": "/opt/lib",
    }
    made = image(files, "/usr/bin/app", **ON_GKES_PATH)

    assert told(made, runtime="cdi") == told(made, runtime="legacy") == []
    assert told(made, runtime="gke") == [("error", "missing-library")]
    (note,) = gpuprobe.check(made, **GPU).findings
    assert note.message.startswith("under gke: app needs libown.so.1")


class TestApptainersHostLibraries:
    @pytest.fixture
    def made(self, image, build):
        files = needing(build, "libGL.so.1") | {"usr/lib/libGL.so.1": build.root / "libGL.so.1"}
        return image(files, "/usr/bin/app")

    def test_this_machines_are_read(self, made, build, monkeypatch):
        source, node = "int late(void) { return 1; }", "GLIBC_2.99 { global: late; };"
        libc = build.library("new/libc.so.6", source, versions=node, flags=["-nostdlib"])
        calling = "int late(void); int glClear(void) { return late(); }"
        hosts = build.library("host/libGL.so.1", calling, needs=[libc], flags=["-nostdlib"])
        monkeypatch.setattr(
            "gpuprobe.host.libraries.SystemLibraries.candidates",
            lambda _, name: [str(hosts)] if name == "libGL.so.1" else [],
        )
        assert told(made, runtime="cdi") == []

        (error,) = gpuprobe.check(made, runtime="apptainer", **GPU).findings

        assert (error.severity, error.subject) == ("error", "GLIBC_2.99")
        assert error.file == "/.singularity.d/libs/libGL.so.1"
        assert error.fix.startswith("build the image on a base with")
        assert told(made, runtime="apptainer", library_path="/usr/lib") == []

    @pytest.mark.parametrize(
        ("glibc", "names", "expected"),
        [
            ("2.99", ["libGL.so.1"], [("warning", "missing-version")]),
            ("2.17", ["libGL.so.1"], []),
            ("2.99", [], []),
        ],
    )
    def test_a_profiles_are_doubted_by_its_glibc(self, made, build, glibc, names, expected):
        libraries = {name: [] for name in ("libc.so.6", *names)}
        host = build.write("host.json", json.dumps({"glibc": glibc, "libraries": libraries}))

        assert told(made, runtime="apptainer", hosts=host) == expected

    def test_a_host_that_does_not_say_is_not_checked(self, made, build):
        host = build.write("host.json", '{"driver": "580"}')

        report = gpuprobe.check(made, runtime="apptainer", hosts=host)

        assert "the host's libGL.so.1, which apptainer binds" in [
            e.what for e in report.not_checked
        ]


class TestImageRequirement:
    ASKS = "cuda>=12.8 brand=tesla,driver>=535,driver<536 brand=nvidia,driver>=535,driver<536"

    @pytest.mark.parametrize("runtime", RUNTIMES)
    def test_it_is_an_error_where_the_runtime_enforces_it(self, image, runtime):
        made = image(NVIDIA_REQUIRE_CUDA=self.ASKS, **ON_GKES_PATH, **FOR_ENROOT)
        severity = "error" if runtime in ("legacy", "enroot") else "warning"
        old = {"runtime": runtime, "driver": "535.216.03"}

        assert told(made, runtime=runtime) == told(made, **old) == []
        assert told(made, gpus="RTX 4090", **old) == [(severity, "image-requirement")]
        assert told(made, gpus="RTX 4090", env="NVIDIA_DISABLE_REQUIRE=1", **old) == []

    def test_an_answer_that_turns_on_the_brand_is_not_given(self, image):
        made = image(NVIDIA_REQUIRE_CUDA=self.ASKS)

        report = gpuprobe.check(made, runtime="legacy", driver="535.216.03", gpus="sm_89")

        assert not report.findings
        assert "the image's NVIDIA_REQUIRE_CUDA" in [each.what for each in report.not_checked]

    @pytest.mark.parametrize(
        ("variables", "says"),
        [
            ({"NVIDIA_REQUIRE_CUDA": "cuda >= 12"}, "'cuda' is no term"),
            ({"NVIDIA_DRIVER_CAPABILITIES": "compute,utilty"}, "utility"),
            ({"CUDA_VERSION": "13.2.1"}, "cuda>=13.2"),
        ],
    )
    def test_other_refusals(self, image, variables, says):
        (error,) = gpuprobe.check(image(**variables), runtime="legacy", **GPU).errors

        assert error.rule == "image-requirement"
        assert says in error.message
        assert not gpuprobe.check(image(**variables), runtime="cdi", **GPU).errors


def test_a_cluster_on_standard_input(image):
    labels = clusters.discovered("NVIDIA-H100-80GB-HBM3", "9.0", "580.65.06", "13.0")
    nodes = clusters.cluster(
        clusters.node("own", labels), clusters.gke_node("gke"), clusters.node("cpu")
    )
    command = [sys.executable, "-m", "gpuprobe", "check", image(), "--host", "-", "--format=json"]

    done = subprocess.run(command, input=nodes, capture_output=True, text=True)

    found = [(e["host"], e["severity"], e["rule"]) for e in json.loads(done.stdout)["findings"]]
    assert (done.returncode, found) == (1, [("gke", *UNREACHABLE)])
    assert "as started by cdi and gke" in done.stdout


def test_nodes_that_load_alike_get_their_own_notes(image, libcuda, build):
    made = image(libcuda(COMPAT, "580.65.06", [535]), **ON_GKES_PATH)
    drivers = {"new": ("580.65.06", "13.0"), "old": ("550.54.14", "12.4")}
    nodes = (clusters.node(n, clusters.discovered("L4", "8.9", *d)) for n, d in drivers.items())

    report = gpuprobe.check(made, hosts=build.write("nodes.json", clusters.cluster(*nodes)))

    assert [(e.host, e.severity, e.rule, e.details["runtime"]) for e in report.findings] == [
        ("old", "note", "driver-mismatch", "legacy")
    ]


def test_saved_requirements_hold_nothing_of_a_runtime(base, build):
    start = layer({"etc/rc": 'cd "/" && unset OLDPWD\nexec /usr/bin/server\n'})
    made = images.squashfs(build.root / "a.sqsh", [*base, start])
    assert told(made) == [UNREACHABLE]

    saved = gpuprobe.requirements_document(gpuprobe.requires(made))

    assert told(build.write("saved.json", json.dumps(saved))) == []


def test_a_root_folder_takes_a_runtime(base, tmp_path):
    root = images.unpack(tmp_path / "root", *base)

    assert told("/usr/bin/server", sysroot=root) == []
    assert told("/usr/bin/server", sysroot=root, runtime="gke") == [UNREACHABLE]


def test_a_runtime_is_of_no_use_without_an_image(build):
    report = gpuprobe.check(build.program("app"), runtime="gke")

    assert "--runtime gke" in [each.what for each in report.not_checked]


def test_an_unknown_runtime(image):
    with pytest.raises(InputError, match=r"unknown runtime 'docker'.*cdi, legacy"):
        gpuprobe.check(image(), runtime="docker")
