"""What is not read is refused, or listed beside the verdict."""

import gzip
import shutil
import subprocess
import zipapp

import pytest

import gpuprobe
from gpuprobe.cli import main
from tests.support.command import gpuprobe as command
from tests.support.command import refusal


def gaps(path, **options):
    report = gpuprobe.check(path, **options)
    assert (report.verdict, report.findings) == ("pass", ())
    return [each.what for each in report.not_checked]


@pytest.fixture
def archives(build):
    build.write("site/__main__.py")
    dist = build.root / "dist"
    shutil.make_archive(dist / "env", "gztar", build.root / "site")
    zipapp.create_archive(build.root / "site", dist / "app", interpreter="/usr/bin/python3")
    return dist


def test_a_folder_of_nothing_but_archives_is_refused(archives, capsys):
    assert "only archives (app, env.tar.gz); unpack" in refusal(command("check", archives))
    assert main(["check", str(archives), "--skip-unsupported"]) == 0
    assert "not checked" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["app", "env.tar.gz"])
def test_one_archive_is_refused(archives, name):
    with pytest.raises(gpuprobe.GpuprobeError, match="an archive; unpack"):
        gpuprobe.check(archives / name)


def test_archives_beside_other_files_are_listed(build, archives):
    build.library("dist/libone.so")
    build.write("dist/pkg/tests/sample.zip")

    assert gaps(archives) == ["what is in app, env.tar.gz"]


def test_manual_pages_are_no_archives(build):
    page = build.write("share/man/man1/tool.1.gz")
    page.write_bytes(gzip.compress(b".TH TOOL 1"))

    assert gaps(build.root) == []


def test_the_payload_of_a_pyinstaller_program_is_listed(build):
    program, payload = build.program("dist/app"), build.write("payload", "MEI")
    subprocess.run(["objcopy", "--add-section", f"pydata={payload}", program], check=True)

    assert gaps(program) == gaps(program.parent) == ["what is in app"]


def test_a_root_is_read_as_a_sysroot_too(build):
    build.write("etc/os-release")
    build.write("app/main.py")

    assert gpuprobe.check("/", sysroot=build.root).verdict == "pass"
    assert gpuprobe.check(build.root, sysroot=build.root).verdict == "pass"
    assert gaps(build.root) == ["what the image is for, beyond its base system"]
