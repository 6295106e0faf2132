"""The command that a fix gives is one that mends the environment."""

import json

import pytest

import gpuprobe


def fix_of(folder):
    (finding,) = gpuprobe.check(folder).errors
    return finding.fix


def mismatched_pair(build, requires, base="base"):
    """`vision` needs a function that `base` does not have."""
    library = build.library("site/base/libbase.so", "int base_stream_close(void) { return 1; }")
    code = "int base_stream_open(void); int use(void) { return base_stream_open(); }"
    module = build.extension("site/vision/_C", code, needs=[library], runpath="$ORIGIN/../base")
    build.write("site/vision/__init__.py", "from . import _C")
    build.distribution(base, "2.0", [library], site="site")
    build.distribution("vision", "1.0", [module], site="site", requires=requires)


def test_what_the_package_asks_for(build):
    mismatched_pair(build, ['base==3.0; python_version < "3"', "base==1.0"])
    assert "pip install base==1.0 " in fix_of(build.root / "site")


def test_the_package_that_others_reject_is_the_one_to_change(build):
    mismatched_pair(build, ["base==1.0"])
    build.distribution("server", "1", site="site", requires=["base==2.0", "vision==2.0"])
    assert "pip install vision==2.0 " in fix_of(build.root / "site")


@pytest.mark.parametrize(("extra", "counts"), [("cuda", True), ("testing", False)])
def test_what_a_third_package_asks_for(build, extra, counts):
    mismatched_pair(build, ["base"])
    build.distribution("server", "1", site="site", requires=[f'base>=3; extra == "{extra}"'])
    assert ("pip install 'base>=3' " in fix_of(build.root / "site")) == counts


def test_a_library_of_nvidia_is_upgraded(build):
    mismatched_pair(build, ["nvidia-base"], "nvidia-base")
    assert "pip install --upgrade nvidia-base " in fix_of(build.root / "site")


def test_another_soname_from_a_version_that_is_rejected(build):
    wanted = build.library("elsewhere/libbase.so.2")
    library = build.library("site/base/libbase.so.1")
    module = build.extension("site/vision/_C", needs=[wanted], runpath="$ORIGIN/../base")
    build.write("site/vision/__init__.py", "from . import _C")
    build.distribution("base", "1.0", [library], site="site")
    build.distribution("vision", "2.0", [module], site="site", requires=["base==2.0"])
    assert "pip install base==2.0 " in fix_of(build.root / "site")


def conda_record(build, name, version, files, depends=()):
    record = {"name": name, "version": version, "depends": depends, "files": files}
    build.write(f"env/conda-meta/{name}-{version}-0.json", json.dumps(record))


def conda_program(build):
    library = build.library("env/lib/libbase.so.2")
    build.program("env/bin/tool", needs=[library], rpath="$ORIGIN/../lib")
    conda_record(build, "tool", "1", ["bin/tool"], ["base >=2.1,<3.0a0"])
    library.unlink()


def test_a_file_that_conda_installed_is_gone(build):
    conda_program(build)
    conda_record(build, "base", "2.1", ["lib/libbase.so.2"])
    assert fix_of(build.root / "env").endswith(" --force-reinstall base=2.1=0")


def test_a_conda_package_outside_the_bounds_of_its_user(build):
    conda_program(build)
    build.library("env/lib/libbase.so.1").with_name("libbase.so").symlink_to("libbase.so.1")
    conda_record(build, "base", "1.4", ["lib/libbase.so.1"])
    assert fix_of(build.root / "env").endswith(f"--prefix {build.root}/env 'base>=2.1,<3.0a0'")
    assert "only libbase.so.1 is" in gpuprobe.check(build.root / "env").findings[0].message


def test_the_system_stands_in_for_a_library_that_is_gone(build):
    library = build.library("env/lib/libm.so.6", "int extra(void) { return 0; }")
    code = "int extra(void); int main(void) { return extra(); }"
    build.program("env/bin/tool", code, needs=[library], rpath="$ORIGIN/../lib")
    conda_record(build, "base", "2.1", ["lib/libm.so.6"])
    library.unlink()
    assert fix_of(build.root / "env").endswith(" --force-reinstall base=2.1=0")


def test_a_library_that_later_releases_dropped(build):
    module = build.extension("site/_C", needs=[build.library("elsewhere/libnvToolsExt.so.1")])
    build.distribution("vision", "1.0", [module], site="site")
    assert "pip install 'nvidia-nvtx-cu12<12.9' " in fix_of(build.root / "site")
