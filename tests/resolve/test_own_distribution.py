"""A file is judged where its own distribution, or its own program, loads it."""

import subprocess
import sys

import pytest

from gpuprobe import check
from tests.support.builder import SUFFIX
from tests.support.findings import errors, warnings
from tests.support.loading import DEFINES, LACKS, NO_ANSWER, USES
from tests.support.oracles import run_error

NO_CORE = ("missing-library", "libcore.so")


def works(site, statement):
    command = [sys.executable, "-B", "-c", statement]
    return subprocess.run(command, cwd=site, capture_output=True).returncode == 0


def framework(build, source=DEFINES, also=()):
    core = build.library("site/frame/lib/libcore.so", source)
    module = build.extension("site/frame/_C", needs=[core], runpath="$ORIGIN/lib")
    init = build.write("site/frame/__init__.py", "from . import _C\n")
    build.distribution("frame", "2.0", [core, module, init, *also], site="site")
    return core


def kernels(build, sources, core=DEFINES):
    """A top-level extension module with no RUNPATH, and the package beside it."""
    module = build.extension("site/kernels", USES, needs=[framework(build, core)])
    files = [build.write(f"site/fast/{name}.py", text) for name, text in sources.items()]
    build.distribution("fast", "1.0", [module, *files], site="site", requires=["frame"])
    return build.root / "site"


@pytest.mark.parametrize(
    "sources",
    [
        {"__init__": "import frame\nimport kernels\n"},
        {"__init__": "", "ops": "import frame\ntry:\n import kernels\nexcept ImportError:\n pass"},
        {"__init__": "import frame\n", "ops": "def run():\n    import kernels\n"},
    ],
    ids=["at once", "guarded in a submodule", "in a function"],
)
def test_a_top_level_module_is_judged_after_what_its_importer_loads(build, sources):
    site = kernels(build, {"ops": "", **sources})
    assert works(site, "import fast.ops, kernels") and not works(site, "import kernels")

    assert check(site).findings == ()
    assert errors(check(site / f"kernels{SUFFIX}")) == []
    assert errors(check(site, imports=["kernels"])) == [NO_CORE]


def test_the_cause_is_the_one_that_its_importer_meets(build):
    site = kernels(build, {"__init__": "import frame\nimport kernels\n"}, core=LACKS)
    assert not works(site, "import fast")

    report = check(site)

    assert errors(report) == [NO_ANSWER]
    assert report.errors[0].details["chain"][0] == "import fast"


@pytest.mark.parametrize("source", ["import kernels\nimport frame\n", "import kernels\n", ""])
def test_an_importer_that_does_not_prepare_it_is_no_excuse(build, source):
    site = kernels(build, {"__init__": source})
    assert not works(site, "import fast, kernels")

    assert errors(check(site)) == [NO_CORE]


def helper(build, own):
    core = framework(build)
    files = [
        build.extension("site/fuser/_C", USES, needs=[core]),
        build.write("site/fuser/__init__.py", "from . import _C\n"),
    ]
    if own:
        framework(build, also=files)
    else:
        build.distribution("fuser", "1.0", files, site="site", requires=["frame"])
    site = build.root / "site"
    assert works(site, "import frame, fuser") and not works(site, "import fuser")
    return site


def test_a_package_that_loads_after_another_of_its_distribution_is_a_warning(build):
    site = helper(build, own=True)

    report = check(site)

    assert (errors(report), warnings(report)) == ([], [NO_CORE])
    assert report.warnings[0].fix.startswith("import frame first")
    assert errors(check(site, imports=["fuser"])) == [NO_CORE]


def test_a_package_of_another_distribution_is_an_error(build):
    assert errors(check(helper(build, own=False))) == [NO_CORE]


@pytest.mark.parametrize(
    ("opens", "source", "expected"),
    [
        ("%s/lib/server/libvm.so", DEFINES, []),
        ("%s/lib/server/libvm.so", LACKS, [NO_ANSWER]),
        ("libvm.so", DEFINES, [("missing-library", "libvm.so")]),
        ("/nowhere/at/all/libvm.so", DEFINES, [("missing-library", "libvm.so")]),
    ],
)
def test_a_library_that_a_program_opens_first_is_there_for_its_plugins(
    build, opens, source, expected
):
    home = build.root / "jdk"
    plugin = build.library(
        "jdk/lib/libplugin.so", USES, needs=[build.library("jdk/lib/server/libvm.so", source)]
    )
    launcher = f"""
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void) {{
            char path[4096];
            snprintf(path, sizeof path, "{opens}", "{home}");
            dlopen(path, RTLD_NOW | RTLD_GLOBAL);
            return !dlopen("{plugin}", RTLD_NOW) && fputs(dlerror(), stderr) >= 0;
        }}"""
    assert bool(run_error(build.program("jdk/bin/run", launcher))) == bool(expected)

    assert errors(check(home)) == expected
