"""A healthy build pays for no rule that only a failure needs."""

import subprocess
import sys

from gpuprobe.checks.registry import RULES, Stage

CHECK = "import sys, gpuprobe; gpuprobe.check(sys.argv[1]); print(*sys.modules)"


def imported(path):
    return set(subprocess.check_output([sys.executable, "-c", CHECK, path], text=True).split())


def test_failure_rules_and_fixes_are_imported_only_for_a_failure(build):
    library = build.library("site/pkg/libthing.so")
    build.extension("site/pkg/_C", needs=[library], runpath="$ORIGIN")
    build.write("site/pkg/__init__.py", "from . import _C")
    rules = (s for s in RULES if Stage.FAILURES in s.stages and Stage.BUILD not in s.stages)
    late = {"gpuprobe.fixes.actions", *(spec.module().__name__ for spec in rules)}

    assert not late & imported(build.root / "site")
    library.unlink()
    assert late <= imported(build.root / "site")
