"""The registry, the rules' modules and the explanations name the same rules."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from gpuprobe import checks, rules
from gpuprobe.checks.registry import RULES, Stage
from gpuprobe.model.finding import Rule
from tests.support import cuda

FOLDER = Path(checks.__file__).parent
each_row = pytest.mark.parametrize("spec", RULES, ids=lambda spec: spec.rule)


def test_every_rule_has_one_row_and_one_explanation():
    assert sorted(spec.rule for spec in RULES) == sorted(Rule)
    assert sorted(each.rule for each in rules()) == sorted(Rule)


def test_every_stage_has_a_rule():
    assert {stage for spec in RULES for stage in spec.stages} == set(Stage)


@each_row
def test_a_rule_has_one_module(spec):
    families = {each.family for each in RULES}
    found = [family for family in families if (FOLDER / family / name_of(spec)).exists()]

    assert found == [spec.family]


@each_row
def test_a_row_lists_exactly_the_stages_that_its_module_defines(spec):
    tree = ast.parse((FOLDER / spec.family / name_of(spec)).read_text())
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}

    assert defined & set(Stage) == set(spec.stages)


def name_of(spec):
    return spec.rule.replace("-", "_") + ".py"


def rules_imported(path, *flags):
    """By a passing check in a new process, other than the rules of loading."""
    code = "import sys; from gpuprobe.cli import main; assert main() == 0; print(*sys.modules)"
    command = [sys.executable, "-c", code, "check", str(path), *flags]
    modules = subprocess.check_output(command, text=True).split()
    others = (spec for spec in RULES if spec.family != "loading")
    return {spec.rule for spec in others if spec.module().__name__ in modules}


def test_a_healthy_build_without_cuda_imports_no_rule_of_the_hardware(build):
    assert rules_imported(build.library("libplain.so")) == set()


def test_a_healthy_cuda_build_imports_only_the_rules_of_versions_and_kernels(build):
    cuda.package(build)

    assert rules_imported(build.root / "site", "--driver=580.65.06") == {
        "driver-missing",
        "driver-mismatch",
        "driver-too-old",
        "gpu-unsupported",
        "ptx-too-new",
    }
