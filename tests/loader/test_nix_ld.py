"""What NixOS keeps at the usual loader's path: nix-ld, or a stub."""

import pytest

from gpuprobe import check
from gpuprobe.elf.file import read_elf
from tests.support.findings import errors
from tests.support.loading import DEFINES, LACKS, NO_ANSWER, USES

FOLDER = "run/current-system/sw/share/nix-ld/lib"
MAIN = USES + "int main(void) { return 0; }"


def _shim(build, path, text):
    """Told by what it spells, as the real one is."""
    source = f'const char text[] = "{text}";'
    return build.library(path, source, soname=False, flags=["-nostdlib"])


@pytest.fixture
def app(build):
    return build.program("opt/app", MAIN, needs=[build.library("link/libleaf.so", DEFINES)])


def test_nix_ld_takes_the_systems_folder_by_default(build, app):
    loader = read_elf(app).interpreter
    _shim(build, loader[1:], "NIX_LD_LIBRARY_PATH")
    real = read_elf(loader).real_path
    for name, path in (("ld.so", real), ("libc.so.6", real.rpartition("/")[0] + "/libc.so.6")):
        with open(path, "rb") as file:
            build.write(f"{FOLDER}/{name}", file.read())
    assert errors(check(app, sysroot=str(build.root))) == [("missing-library", "libleaf.so")]

    build.library(f"{FOLDER}/libleaf.so", DEFINES)
    assert errors(check(app, sysroot=str(build.root))) == []


def test_nix_ld_searches_its_folders_after_the_users(build, monkeypatch):
    shim = _shim(build, "nix-ld", "NIX_LD_LIBRARY_PATH")
    leaf = build.library("good/libleaf.so", DEFINES)
    bad = build.library("bad/libleaf.so", LACKS)
    app = build.program("app", MAIN, needs=[leaf], flags=[f"-Wl,--dynamic-linker={shim}"])
    monkeypatch.setenv("NIX_LD", read_elf("/bin/sh").interpreter)
    monkeypatch.setenv("NIX_LD_LIBRARY_PATH", str(leaf.parent))
    assert errors(check(app)) == []

    monkeypatch.setenv("LD_LIBRARY_PATH", str(bad.parent))
    assert errors(check(app)) == [NO_ANSWER]

    monkeypatch.setenv("NIX_LD", str(build.root / "gone.so"))
    assert [rule for rule, _ in errors(check(app))] == ["missing-library"]


def test_the_stub_runs_nothing(build, app):
    _shim(build, read_elf(app).interpreter[1:], "NixOS cannot run dynamically linked executables")

    (error,) = check(app, sysroot=str(build.root)).errors
    assert "programs.nix-ld.enable" in error.fix
