"""What of an image is judged, and the words for it. An import in a chroot is the oracle."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

import gpuprobe
from tests.support import cuda, images
from tests.support.images import PYTHON, SITE, Link, layer, python_layer, venv
from tests.support.programs import require

LINE = "RUN apt-get update && apt-get install -y --no-install-recommends libgomp1"


@pytest.fixture
def image(tmp_path):
    def make(*layers, **config):
        return images.oci_folder(tmp_path / "image", [python_layer(), *layers], **config)

    return make


def told(path, **options):
    return [(e.severity, e.rule, e.subject) for e in gpuprobe.check(path, **options).findings]


def runs(image, *command, **variables):
    """Whether it works in what umoci unpacks."""
    if os.geteuid():
        pytest.skip("needs root, for chroot")
    root = image.with_name(f"root{len(os.listdir(image.parent))}")
    subprocess.run([require("umoci"), "raw", "unpack", "--image", image, root], check=True)
    done = subprocess.run([require("chroot"), root, *command], env=variables, capture_output=True)
    return done.returncode == 0


ERROR = [("error", "missing-library", "libgomp.so.1")]
NOTE = [("note", "missing-library", "libgomp.so.1")]


@pytest.mark.parametrize(
    ("site", "more", "config"),
    [
        (SITE, {}, {}),
        (f"opt/v/lib/{PYTHON}/site-packages", venv("opt/v"), {"Env": ["PATH=/opt/v/bin"]}),
        (f"srv/v/lib/{PYTHON}/site-packages", venv("srv/v"), {}),
        (f"root/.local/lib/{PYTHON}/site-packages", {}, {}),
        (
            f"home/u/.local/lib/{PYTHON}/site-packages",
            {"etc/passwd": "u:x:7:7::/home/u:/bin/sh\n"},
            {"User": "7"},
        ),
        ("deps", {}, {"Env": ["PYTHONPATH=/deps"]}),
        (
            "src",
            {"src/main.py": "import app"},
            {"WorkingDir": "/src", "Cmd": ["python3", "-u", "main.py"]},
        ),
        (
            "src",
            {"src/main.py": "import app"},
            {"WorkingDir": "/src", "Cmd": ["/bin/sh", "-c", "exec python3 -m main"]},
        ),
    ],
    ids=["system", "venv", "other venv", "root's", "user's", "PYTHONPATH", "script", "shell form"],
)
def test_packages_that_the_image_uses_are_judged(image, app, site, more, config):
    assert told(image(app(site, more), **config)) == ERROR


def test_a_finding_names_its_layer_and_its_fix_is_a_dockerfile_line(image, app, parts):
    library = "usr/lib/libgomp.so.1"
    layers = [layer({library: parts / "libgomp.so.1"}), app(SITE)]
    history = [
        "/bin/sh -c #(nop) ADD file:1 in / ",
        "COPY lib /usr/lib # buildkit",
        "RUN |1 TOKEN=secret /bin/sh -c pip   install app # buildkit",
        "/bin/sh -c apt-get purge libgomp1",
    ]
    importing = ("/usr/local/bin/python3", "-S", "-c", "import app")
    assert runs(image(*layers), *importing, PYTHONPATH=f"/{SITE}")
    assert told(image(*layers)) == []

    broken = image(*layers, layer({"usr/lib/.wh.libgomp.so.1": ""}), history=history)

    assert not runs(broken, *importing, PYTHONPATH=f"/{SITE}")
    (error,) = gpuprobe.check(broken).findings
    assert error.file.startswith(f"/{SITE}/app/_C")
    assert error.evidence[-2:] == (
        ("layer", "3 of 4: RUN pip install app"),
        ("removed", f"/{library}, by layer 4 of 4: RUN apt-get purge libgomp1"),
    )
    assert error.details["layer"]["digest"] == images.digest(layers[1])
    assert error.fix.partition("  # ")[0] == error.actions[0]["dockerfile"] == LINE


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("pip install -i https://me:hunter2@host/simple app", "pip install -i https://host app"),
        ("pip install git+https://hunter2@host/app", "pip install git+https://host"),
        ("wget https://host/app.whl?sig=hunter2", "wget https://host"),
        ("HF_TOKEN='a hunter2' make KEYS=hunter2 all", "HF_TOKEN=... make KEYS=... all"),
        ("fetch --password hunter2 app", "fetch --password ... app"),
        ("curl -u me:hunter2 -O", "curl -u ... -O"),
        ("curl -H 'Authorization: Bearer hunter2' -O", "curl -H 'Authorization: ...' -O"),
        (f"echo {'a' * 10**5} me:hunter2@host", "echo ..."),
    ],
    ids=range(8),
)
def test_no_secret_of_a_dockerfile_line_is_shown(image, app, line, shown):
    start = ["/bin/sh", "-c", f"LD_PRELOAD= {line}"]
    report = gpuprobe.check(image(app(SITE), history=["", f"/bin/sh -c {line}"], Cmd=start))

    assert report.findings[0].details["layer"]["instruction"] == f"RUN {shown}"
    assert "LD_PRELOAD=" in report.not_checked[0].what
    assert "hunter2" not in repr(report)


def test_a_user_other_than_root_cannot_install(image, app):
    assert "# before the USER line" in gpuprobe.check(image(app(SITE), User="app")).errors[0].fix


def test_nothing_of_this_machine_applies(image, app, parts, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/omp")
    made = image(app(SITE, {"opt/omp/libgomp.so.1": parts / "libgomp.so.1"}))

    assert told(made) == ERROR
    assert told(made, env="LD_LIBRARY_PATH=/opt/omp") == told(made, library_path="/opt/omp") == []


def test_a_relative_library_path_is_taken_from_the_working_directory(image, app, parts):
    files = app(SITE, {"src/libgomp.so.1": parts / "libgomp.so.1"})

    assert told(image(files, WorkingDir="/src", Env=["LD_LIBRARY_PATH=/none:"])) == []
    assert told(image(files, WorkingDir="/src", Env=["LD_LIBRARY_PATH=/none"])) == ERROR


def test_a_venv_that_was_copied_onto_another_python(image, app):
    site = "opt/v/lib/python3.9/site-packages"
    copied = image(app(site, venv("opt/v", "python3.9")), Env=["PATH=/opt/v/bin"])
    assert not runs(copied, "/opt/v/bin/python", "-c", "import app")
    assert ("error", "python-abi") in [each[:2] for each in told(copied)]

    files = venv("opt/v", "python3.9", "/usr/bin/python3.9")
    lost = image(app(site, files), Env=["PATH=/opt/v/bin:/usr/local/bin"])
    assert "/opt/v/bin/python" in [each.file for each in gpuprobe.check(lost).errors]


def test_packages_that_no_python_imports_are_listed(image, app):
    site = "usr/local/lib/python3.9/site-packages"

    report = gpuprobe.check(image(app(site, {f"{site}/app-1.dist-info/METADATA": ""})))

    assert [each.what for each in report.not_checked] == [f"/{site}"]


def test_stubs_on_the_library_path(image, build):
    stub = build.library("usr/local/cuda/lib64/stubs/libcuda.so.1", cuda.returning("cuInit", 34))
    build.extension(f"{SITE}/app/_C", needs=[stub])
    build.write(f"{SITE}/app/__init__.py", "from . import _C")
    files, gpu = layer(images.files_in(build.root)), {"driver": "580.65.06", "gpus": "H100"}
    assert told(image(files), runtime="cdi", **gpu) == []

    stubbed = image(files, Env=["LD_LIBRARY_PATH=/usr/local/cuda/lib64/stubs:/usr/local/lib"])

    (error,) = gpuprobe.check(stubbed, **gpu).errors
    assert error.rule == "stub-driver"
    assert error.actions[0]["dockerfile"] == "ENV LD_LIBRARY_PATH=/usr/local/lib"
    (step,) = gpuprobe.fix(stubbed, **gpu).steps
    assert (step.dockerfile, step.verified) == ("ENV LD_LIBRARY_PATH=/usr/local/lib", True)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"Entrypoint": ["server"], "Cmd": ["--port"]}, ERROR),
        ({"Cmd": ["/bin/sh", "-c", "cd /; A=1 server --port"]}, ERROR),
        ({"Entrypoint": ["/start"], "Cmd": ["server"]}, ERROR),
        ({"Cmd": ["python3"]}, NOTE),
    ],
)
def test_a_program_is_judged_if_it_is_started(image, parts, config, expected):
    files = {"usr/bin/server": parts / "server", "start": '#!/bin/sh\nexec "$@"\n'}

    assert told(image(layer(files), **config)) == expected


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (None, "the image has no such file"),
        (Link("/gone"), "the image has no such file"),
        ("echo", "not executable"),
        ("#!/bin/sh\r\n", "Windows line endings"),
        ("#!/build/venv/bin/python\n", "/start needs /build/venv/bin/python"),
    ],
)
def test_an_entry_point_that_does_not_start(image, content, says):
    made = image(layer({"start": content} if content else {}), Entrypoint=["/start"])

    assert not runs(made, "/start")
    (error,) = gpuprobe.check(made).errors
    assert says in error.message


def test_the_runtime_brings_nvidia_smi(image):
    assert told(image(Cmd=["nvidia-smi"])) == []


@pytest.mark.parametrize("line", ["export LD_LIBRARY_PATH=/opt/omp", ". /opt/vars.sh"])
def test_a_script_that_sets_the_library_path_is_not_followed(image, app, parts, line):
    files = {
        "start": f'#!/bin/sh\n{line}\nexec "$@"\n',
        "opt/vars.sh": "export LD_LIBRARY_PATH=/opt/omp",
        "opt/omp/libgomp.so.1": parts / "libgomp.so.1",
    }
    made = image(app(SITE, files), Entrypoint=["/start"], Cmd=["python3"])
    assert runs(
        made, "/start", "/usr/local/bin/python3", "-S", "-c", "import app", PYTHONPATH=f"/{SITE}"
    )

    report = gpuprobe.check(made)

    assert (report.verdict, len(report.warnings)) == ("pass", 1)
    assert ["/start" in each.what for each in report.not_checked] == [True]
    assert told(made, env="LD_LIBRARY_PATH=/opt/omp") == []
    assert told(made, env="LD_LIBRARY_PATH=/opt/other") == ERROR


def test_import_and_python_choose_within_the_image(image, app):
    made = image(app(f"srv/v/lib/{PYTHON}/site-packages", venv("srv/v")))

    assert told(made, imports="pip") == []
    assert told(made, imports="app", python="/srv/v/bin/python") == ERROR


def test_a_baseline_holds_for_the_next_build(image, app, tmp_path):
    gpuprobe.check(image(app(SITE)), write_baseline=tmp_path / "baseline.json")
    later = images.docker_save(tmp_path / "next.tar", [python_layer(), layer({}), app(SITE)])

    report = gpuprobe.check(later, baseline=tmp_path / "baseline.json")

    assert (report.verdict, report.baselined) == ("pass", 1)


def saved(made, **options):
    """The report on an image's saved requirements."""
    path = made.with_name("saved.json")
    path.write_text(json.dumps(gpuprobe.requirements_document(gpuprobe.requires(made))))
    return gpuprobe.check(path, **options)


def test_saved_requirements_keep_a_start_that_fails(image):
    made = image(Cmd=["/absent"])

    assert [each.message for each in saved(made).errors] == [gpuprobe.check(made).errors[0].message]


def test_saved_requirements_keep_the_doubt_of_a_script(image, app):
    made = image(app(SITE), Cmd=["/bin/sh", "-c", "LD_LIBRARY_PATH=/opt/omp python3"])

    report = saved(made)

    assert [each.severity for each in report.findings] == ["warning"]
    assert report.not_checked == gpuprobe.check(made).not_checked


def test_saved_requirements_say_that_they_hold_no_runtime(image):
    made = image(Env=["NVIDIA_REQUIRE_CUDA=cuda>=12.8"])

    report = saved(made, driver="535.54.03", runtime="legacy")

    left_out = {each.what for each in report.not_checked}
    assert left_out >= {"the image's NVIDIA_REQUIRE_CUDA", "--runtime legacy"}


@pytest.fixture
def off_path(parts, app):
    """Gives the layer of a package whose library is in a folder of its own."""
    return lambda folder: app(SITE, {f"{SITE}/app/{folder}/libgomp.so.1": parts / "libgomp.so.1"})


def test_a_plan_runs_no_patchelf_in_an_image_that_has_none(image, off_path):
    made = image(off_path("lib"))

    (step,) = gpuprobe.fix(made).steps

    assert (step.dockerfile, step.verified) == (f"ENV LD_LIBRARY_PATH=/{SITE}/app/lib", True)
    assert "# once the image has patchelf, or ENV" in gpuprobe.check(made).errors[0].fix
    made = image(off_path("lib"), layer({"usr/bin/patchelf": b"\0--add-rpath\0"}))
    assert "patchelf --add-rpath" in gpuprobe.fix(made).steps[0].dockerfile


def test_what_no_dockerfile_can_say_is_no_command_for_this_machine(image, off_path):
    plan = gpuprobe.fix(image(off_path("<<END")))

    assert (plan.steps, len(plan.remaining)) == ((), 1)


def test_the_python_of_a_sysroot_image_is_not_run_on_this_machine(image, build):
    module = build.extension("_C", needs=[build.library("libcublas.so.12")], suffix=".abi3.so")
    wheel = build.root / "dist/app-1-cp38-abi3-linux_x86_64.whl"
    wheel.parent.mkdir()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(module, "app/_C.abi3.so")
        archive.writestr("app/__init__.py", "from . import _C")
        archive.writestr("app-1.dist-info/METADATA", "Name: app\nVersion: 1\n")

    plan = gpuprobe.fix(wheel, sysroot=image())

    assert [each.dockerfile for each in plan.steps] == [
        "RUN /usr/local/bin/python3 -m pip install nvidia-cublas-cu12",
        f"ENV LD_LIBRARY_PATH=/{SITE}/nvidia/cublas/lib",
    ]


def test_a_build_outside_the_image_is_patched_where_it_lies(image, parts, tmp_path):
    program = shutil.copy(parts / "server", tmp_path / "server")
    made = image(layer({"usr/local/lib/libgomp.so.1": parts / "libgomp.so.1"}))

    (error,) = gpuprobe.check(program, sysroot=made).errors

    (patch,) = (each for each in error.actions if each["kind"] == "add-runpath")
    assert "dockerfile" not in patch
    assert patch["shell"].startswith(f"(f={program};")
