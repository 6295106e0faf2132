"""Lists of requirements as PATH, against an index on loopback."""

import subprocess
import sys

import pytest
from uv import find_uv_bin

import gpuprobe
from gpuprobe.api.check import run_check
from gpuprobe.model.options import Options
from tests.support.command import gpuprobe as command
from tests.support.command import refusal
from tests.support.fleet import AVX2, grave, profile, save
from tests.support.index import sha256

MINOR = sys.version_info.minor
NAMELESS = """lock-version = "1.0"
created-by = "test"
packages = [{ name = "", wheels = [{ path = "a.whl" }] }]
"""


def native(index, build, name, version, source="", glibc="2_17", requires=(), **options):
    module = build.extension(f"{version}{glibc}/{name}/_C", source, suffix=".abi3.so", **options)
    files = {f"{name}/__init__.py": "from . import _C\n", f"{name}/_C.abi3.so": module}
    return index.add(name, version, files, requires, f"cp38-abi3-manylinux_{glibc}_x86_64")


def gaps(report):
    return {each.what.partition(", for ")[0]: each.why for each in report.not_checked}


def test_a_release_that_needs_avx2_fails_and_an_older_one_passes(index, build):
    native(index, build, "fast", "1.0")
    native(index, build, "fast", "2.0", AVX2)
    index.add("app", "1.0", requires=["fast"])
    listed, told = build.write("requirements.txt", "app\n"), []
    report = run_check([str(listed)], Options(cpu="x86-64"), told.append)
    (error,) = report.errors
    assert (error.rule, error.file) == ("cpu-level", f"{listed}/fast/_C.abi3.so")
    assert f"resolved for Python 3.{MINOR} on x86_64-manylinux" in report.paths[0].summary
    assert any(each.startswith(f"fetching {listed} for Python") for each in told)
    assert not list((index.folder.parent / "cache").glob(".gpuprobe-*"))
    listed.write_text("app\nfast<2\n")
    report = gpuprobe.check(listed, cpu="x86-64")
    assert (report.verdict, report.paths[0].files) == ("pass", 1)


def test_the_wheels_are_one_environment(index, build):
    library = build.library("core/libcore.so.1")
    index.add("core", "1.0", {"core/__init__.py": "", "core/libcore.so.1": library})
    native(index, build, "user", "1.0", needs=[library], runpath="$ORIGIN/../core")
    assert not gpuprobe.check(build.write("both.txt", "user\ncore\n")).errors
    (error,) = gpuprobe.check(build.write("one.txt", "user\n")).errors
    assert error.subject == "libcore.so.1"
    assert ".gpuprobe-" not in repr(error)
    assert "/.requirements" not in repr(error)


def test_each_kind_of_host_gets_its_own_wheels(index, build):
    native(index, build, "fast", "1.0")
    native(index, build, "fast", "2.0", AVX2, glibc="2_34")
    native(index, build, "late", "1.0", glibc="2_34")
    for name, glibc in (("old", "2.28"), ("new", "2.35")):
        profile(build.root / "fleet", name, cpu="x86-64", glibc=glibc, machine="x86_64")
    report = gpuprobe.check(build.write("r.txt", "fast\nlate\n"), hosts=[build.root / "fleet"])
    assert grave(report) == [("new", "cpu-level", "error"), ("old", "wheel-tag", "error")]
    assert "late cannot be installed" in report.errors[1].message


def test_it_resolves_for_the_python_that_is_given(index, build):
    index.add("plain", "1.0")
    native(index, build, "fast", "2.0", AVX2)
    listed = build.write("r.txt", 'plain\nfast; python_version < "3.10"\n')
    assert gpuprobe.check(listed, cpu="x86-64", python=sys.executable).verdict == "pass"
    report = gpuprobe.check(listed, cpu="x86-64", python="3.9")
    assert [each.rule for each in report.errors] == ["cpu-level"]
    assert "Python 3.9" in report.paths[0].summary


def test_what_has_no_wheel_is_set_aside_and_never_built(index, build):
    index.add_source("ancient", "1.0")
    index.add_source("deep", "1.0")
    library = build.library("libdeep.so.1")
    native(index, build, "fast", "1.0", AVX2)
    native(index, build, "user", "1.0", requires=["deep"], needs=[library])
    project = build.write("project/setup.py", f"open({str(build.root / 'ran')!r}, 'w')").parent
    lines = ["ancient", "user", "fast", f"-e {project}", f"{project}", f"mine @ {project.as_uri()}"]
    report = gpuprobe.check(build.write("r.txt", "\n".join(lines)), cpu="x86-64")
    assert [each.rule for each in report.errors] == ["cpu-level"]
    aside = {"ancient", "deep", "mine", "line 4 of r.txt", "line 5 of r.txt", "libdeep.so.1"}
    assert aside <= gaps(report).keys()
    assert "no wheel for Python" in gaps(report)["deep"]
    assert not (build.root / "ran").exists()
    assert not [each for each in index.asked if each.endswith(".tar.gz")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_write_them(index, build, encoding):
    native(index, build, "fast", "2.0", AVX2)
    native(index, build, "fast", "3.0")
    wheel = index.add("plain", "1.0")
    build.write("reqs/pins.txt", "fast<3\n")
    base = f"-r ../top.txt\nFast\nplain==1.0 \\\n  --hash sha256:{sha256(wheel)}\n-c pins.txt"
    top = "# caf\xe9\n\n-r reqs/base.txt  # ours\nplain >= 1\nnone; sys_platform == 'win32'\n"
    for name, text in (("reqs/base.txt", base), ("top.txt", top)):
        listed = build.write(name, text.replace("\n", "\r\n").encode(encoding))
    assert [each.rule for each in gpuprobe.check(listed, cpu="x86-64").errors] == ["cpu-level"]


def test_saved_requirements_are_told_apart(index, build):
    build.extension("site/fast/_C", AVX2)
    build.write("site/fast/__init__.py", "from . import _C\n")
    saved = save(build.root / "requirements.txt", build.root / "site")
    assert [each.rule for each in gpuprobe.check(saved, cpu="x86-64").errors] == ["cpu-level"]
    assert not index.asked


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml"])
def test_a_lock_file_gives_its_own_versions(index, build, name):
    native(index, build, "fast", "1.0", AVX2)
    local = index.add("near", "1.0", index="elsewhere")
    build.write(f"project/{local.name}", local.read_bytes())
    project = build.write(
        "project/pyproject.toml",
        '[project]\nname = "own"\nversion = "1"\ndependencies = ["fast", "near"]\n'
        f'requires-python = ">=3.11"\n[tool.uv.sources]\nnear = {{ path = "{local.name}" }}\n'
        '[build-system]\nrequires = []\nbuild-backend = "absent"\n',
    ).parent
    export = [find_uv_bin(), "export", "-q", "--python", sys.executable, "-o", "pylock.toml"]
    subprocess.run(export, cwd=project, check=True)
    native(index, build, "fast", "2.0")
    report = gpuprobe.check(project / name, cpu="x86-64")
    assert [each.details["package"] for each in report.errors] == ["fast 1.0"]
    assert "own" in gaps(report)
    assert "near" not in gaps(report)


def test_a_locked_package_with_no_wheel_for_the_host_is_set_aside(index, build):
    text = 'lock-version = "1.0"\ncreated-by = "test"\n'
    for name, tag in (("plain", "py3-none-any"), ("other", "py3-none-win_amd64")):
        wheel = index.add(name, "1.0", tag=tag)
        text += f'[[packages]]\nname = "{name}"\nversion = "1.0"\n'
        text += f'wheels = [{{ path = "{wheel}", hashes = {{ sha256 = "{sha256(wheel)}" }} }}]\n'
    assert "no wheel" in gaps(gpuprobe.check(build.write("pylock.dev.toml", text)))["other"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.txt", "absent", "absent was not found"),
        ("r.txt", "plain==1.0\npicky", "picky depend on plain>1"),
        ("r.txt", f"plain==1.0 --hash=sha256:{'0' * 64}", "Hash mismatch for `plain==1.0`"),
        ("r.txt", f"plain>=1 --hash=sha256:{'0' * 64}", "line 1: 'plain>=1' has a hash, so it"),
        ("r.txt", "-i http://me:a secret@127.0.0.1/x y", "'-i http://127.0.0.1 y' is no option"),
        ("r.txt", "# one\nplain=1.0", "r.txt: line 2: 'plain=1.0' is not a requirement"),
        ("r.txt", "-r gone.txt", "gone.txt: no such file"),
        ("r.txt", "--upgrade", "'--upgrade' is no option"),
        ("r.txt", "# nothing\n", "no wheel to check"),
        ("r.txt", "-e .", "nothing but line 1 of r.txt"),
        ("pylock.toml", "packages = [", "not valid TOML"),
        ("pylock.toml", "packages = [1]", "not a lock file"),
        ("pylock.toml", NAMELESS, "`pylock.toml` file: Not a valid package or extra name"),
        ("uv.lock", "", "at line 1, column 1: missing field `version`"),
        ("uv.LOCK", "version = 1", "only under the name uv.lock"),
    ],
)
def test_bad_input_is_one_line_with_the_cause(index, build, name, text, cause):
    index.add("plain", "1.0")
    index.add("plain", "2.0")
    index.add("picky", "1.0", requires=["plain>1"])
    with pytest.raises(gpuprobe.GpuprobeError) as raised:
        gpuprobe.check(build.write(name, text))
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("line", ["--index-url {}\nplain", "plain @ {}/plain-1-py3-none-any.whl"])
def test_an_index_that_is_down_is_named_without_its_secrets(index, build, monkeypatch, line):
    index.close()
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    address = index.url.replace("//", "//me:secret1@") + "/secret2/simple"
    said = refusal(command("check", build.write("r.txt", line.format(address))))
    assert "Connection refused" in said
    assert "secret" not in said


@pytest.mark.parametrize("name", ["requires", "tree"])
def test_a_command_that_takes_no_list_says_which_does(build, name):
    assert "give it to `check`" in refusal(command(name, build.write("r.txt", "plain")))


def test_without_uv_the_extra_is_named(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "uv", None)
    with pytest.raises(gpuprobe.GpuprobeError, match="extra `online`"):
        gpuprobe.check(build.write("r.txt", "plain"))


def test_a_sysroot_says_which_wheels_it_takes(index, build):
    index.add("pure", "1.0")
    loader = bytearray(build.library("ld.so", flags=["-nostdlib"]).read_bytes())
    loader[18:20] = (183).to_bytes(2, "little")  # EM_AARCH64
    build.write("root/lib/ld-linux-aarch64.so.1", bytes(loader))
    build.write("root/usr/bin/python3.9", bytes(loader)).chmod(0o755)
    build.write("root/usr/lib/python3.9/os.py")

    report = gpuprobe.check(build.write("requirements.txt", "pure"), sysroot=build.root / "root")

    assert "Python 3.9 on aarch64-manylinux" in report.paths[0].summary
