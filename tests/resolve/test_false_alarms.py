"""What working environments hold, and must not be blamed for."""

import venv

import gpuprobe
from tests.support.findings import errors, warnings
from tests.support.oracles import run_error


def test_a_module_for_a_server_that_is_not_installed(build):
    hidden = '__attribute__((visibility("hidden"))) int pg_snprintf(void) { return 1; }'
    other = build.library("env/lib/libkrb5.so.3")
    client = build.library("env/lib/libpq.so.5", hidden, needs=[other], rpath="$ORIGIN")
    code = "int pg_snprintf(void), palloc(void); int use(void) { return pg_snprintf() + palloc(); }"
    build.library("env/lib/libwal.so", code, soname=False, needs=[client], rpath="$ORIGIN")
    build.write("env/conda-meta/libpq-18-0.json", '{"files": ["lib/libpq.so.5", "lib/libwal.so"]}')
    build.write("env/conda-meta/krb5-1-0.json", '{"files": ["lib/libkrb5.so.3"]}')

    report = gpuprobe.check(build.root / "env")

    assert errors(report) == warnings(report) == []


def test_a_plugin_that_counts_on_the_rpath_of_condas_programs(build):
    core = build.library("env/lib/libcore.so.1")
    plugin = build.library("env/lib/libplugin.so", needs=[core], rpath="$ORIGIN/..")
    opens = "#include <dlfcn.h>\nint main(int n, char **v) { return !dlopen(v[1], RTLD_NOW); }"
    python = build.program("env/bin/python3.11", opens, rpath="$ORIGIN/../lib")
    build.write("env/lib/python3.11/site-packages/README.txt")
    build.write("env/conda-meta/history")

    report = gpuprobe.check(build.root / "env")

    assert not run_error(python, plugin)
    assert errors(report) == warnings(report) == []
    core.unlink()
    assert warnings(gpuprobe.check(build.root / "env")) == [("missing-library", "libcore.so.1")]


def test_a_back_end_that_a_wheel_puts_in_the_lib_of_a_venv(build):
    venv.create(build.root / "env", symlinks=True)
    build.library("env/lib/libbind.so.3", needs=[build.library("elsewhere/libtopology.so.15")])

    report = gpuprobe.check(build.root / "env")

    assert (errors(report), warnings(report)) == ([], [("missing-library", "libtopology.so.15")])


def test_an_add_on_is_not_the_gpu_back_end(build):
    for name in ("libcutensor.so.2", "libcublas.so.99"):
        library = build.library(f"elsewhere/{name}")
        build.extension(f"site/pkg/{name.partition('.')[0][3:]}", needs=[library])
    build.write("site/pkg/__init__.py")

    report = gpuprobe.check(build.root / "site", require_gpu=True, driver="580.65.06", gpus=["L4"])

    assert errors(report) == [("missing-library", "libcublas.so.99")]
    assert warnings(report) == [("missing-library", "libcutensor.so.2")]


def test_bindings_for_an_add_on_that_is_not_installed(build):
    build.extension("site/pkg/_tensor", needs=[build.library("elsewhere/libcutensor.so.2")])
    build.write("site/pkg/tensor.py", "from . import _tensor")
    build.write("site/pkg/__init__.py")
    missing = [("missing-library", "libcutensor.so.2")]

    report = gpuprobe.check(build.root / "site")

    assert (errors(report), warnings(report)) == ([], missing)
    assert errors(gpuprobe.check(build.root / "site", imports=["pkg.tensor"])) == missing


def test_a_bridge_to_a_torch_that_it_is_not_linked_to(build):
    code = "int aoti_torch_get_dim(void); int use(void) { return aoti_torch_get_dim(); }"
    build.extension("site/pkg/_bridge", code)
    build.write("site/pkg/__init__.py")

    assert errors(gpuprobe.check(build.root / "site")) == []
    assert errors(gpuprobe.check(build.root / "site", imports=["pkg._bridge"]))


def test_add_ons_for_older_releases_of_a_framework(build):
    base = build.library("site/base/libbase.so", "int base_stream_close(void) { return 1; }")
    code = "int base_stream_open(void); int use(void) { return base_stream_open(); }"
    for release in (24, 25):
        build.library(f"site/pkg/libaddon_v{release}.so", code, needs=[base], runpath=base.parent)
    build.write("site/pkg/__init__.py", "def name(release):\n    return f'libaddon_v{release}.so'")

    report = gpuprobe.check(build.root / "site")

    assert (errors(report), warnings(report)) == ([], [("undefined-symbol", "base_stream_open")])
