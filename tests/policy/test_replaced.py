"""A finding that replaces others is accepted by what accepted them."""

import pytest

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.options import Options
from gpuprobe.policy.apply import Policy
from tests.support.reports import SITE, finding, report


def part(rule, subject, severity="error", **details):
    file = f"{SITE}/pkg/libtop.so"
    return Diagnostic(Rule(rule), Severity(severity), file, subject, "", [], details)


LIBRARY = part("missing-library", "libleaf.so")
SYMBOL = part("undefined-symbol", "a", "warning", symbols=[{"mangled": "a"}, {"mangled": "b"}])
NOTE = part("exec-stack", "libtop.so", "note")
MERGED = part("file-conflict", "libodd.so")._replace(replaces=[LIBRARY, SYMBOL, NOTE])


def reported(*diagnostics):
    fields = ("rule", "severity", "file", "subject", "details")
    found = (each.finding() for each in diagnostics)
    return report(*(finding(**{name: getattr(each, name) for name in fields}) for each in found))


@pytest.mark.parametrize(
    ("baselined", "ignore", "verdict"),
    [
        ([LIBRARY, SYMBOL], (), "pass"),
        ([MERGED], (), "pass"),
        ([], ("missing-library", "undefined-symbol:b"), "pass"),
        ([], ("missing-library,undefined-symbol:pkg/",), "pass"),
        ([], ("file-conflict",), "pass"),
        ([LIBRARY], ("undefined-symbol",), "pass"),
        ([LIBRARY], (), "fail"),
        ([], ("missing-library", "undefined-symbol:c"), "fail"),
        ([], ("exec-stack",), "fail"),
        ([LIBRARY._replace(severity=Severity.WARNING), SYMBOL], (), "fail"),
    ],
)
def test_all_that_it_replaces_must_be_accepted(tmp_path, baselined, ignore, verdict):
    file = str(tmp_path / "baseline.json")
    Policy(Options(write_baseline=file)).apply(reported(*baselined))

    assert Policy(Options(baseline=file, ignore=ignore)).apply(reported(MERGED)).verdict == verdict


def test_a_replaced_finding_may_replace_others():
    outer = part("bad-elf", "libodd.so")._replace(replaces=[MERGED])
    policy = Policy(Options(ignore=("missing-library", "undefined-symbol")))

    assert policy.apply(reported(outer)).ignored == 1


def test_entries_for_each_symbol_cover_another_grouping_of_them(tmp_path):
    def lost(*names):
        return part("undefined-symbol", names[0], symbols=list(names))

    file = str(tmp_path / "baseline.json")
    Policy(Options(write_baseline=file)).apply(reported(lost("a", "b"), lost("c")))

    assert Policy(Options(baseline=file)).apply(reported(lost("c", "a"))).verdict == "pass"
    assert Policy(Options(baseline=file)).apply(reported(lost("c", "d"))).verdict == "fail"


@pytest.mark.parametrize("replaces", [1, "text", [{}], [{"rule": "new-rule"}], [None]])
def test_a_malformed_list_accepts_nothing(replaces):
    saved = report(finding(details={"replaces": replaces}))

    assert Policy(Options(ignore=("bad-elf",))).apply(saved).verdict == "fail"
