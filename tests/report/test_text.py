import pytest

from gpuprobe.model.finding import NotChecked, Topic
from gpuprobe.model.report import CheckedPath, ModuleImport, Verdict
from gpuprobe.report.formats import render
from tests.support.reports import SITE, finding, report


def rows(text):
    return [[cell.strip() for cell in line.split("  ") if cell] for line in text.splitlines()]


def test_a_failure_reads_as_labelled_lines():
    hidden = finding(
        "undefined-symbol",
        file=f"{SITE}/torch/lib/libtorch_python.so",
        evidence=(("needs", "f(int)"), ("", "g(int)"), ("but", "libtorch.so hides them")),
        fix="export them",
    )
    gap = NotChecked("GPU architectures", "no GPU on this host; try --gpu")

    assert render(report(hidden, not_checked=(gap,))) == (
        "error[undefined-symbol] torch/lib/libtorch_python.so\n"
        "  needs   f(int)\n"
        "          g(int)\n"
        "  but     libtorch.so hides them\n"
        "  fix     export them\n"
        "\n"
        "not checked: GPU architectures (no GPU on this host; try --gpu)\n"
        "FAIL  1 error in 42 files, 0.3 s\n"
    )


def test_a_pass_says_what_the_build_is():
    passed = report(paths=(CheckedPath("env", files=1, summary="CUDA 13.0"),))

    assert render(passed) == "build: CUDA 13.0\nPASS  no errors in 1 file, 0.3 s\n"


def test_a_package_with_no_native_code_says_so():
    text = render(report(paths=(CheckedPath("env"),)))

    assert text == "PASS  no errors: it loads no native code, 0.3 s\n"


def test_the_summary_counts_what_was_hidden_and_explains_strict():
    text = render(report(finding(severity="warning"), strict=True, ignored=2, baselined=3))

    assert text.splitlines()[-1] == (
        "FAIL  no errors, 1 warning in 42 files, warnings fail under --strict, 2 ignored, "
        "3 in the baseline, 0.3 s"
    )


def test_imports_show_their_time_and_memory():
    imports = (
        ModuleImport("torch", Verdict.PASS, 1.234, 512 << 20),
        ModuleImport("late", Verdict.UNCHECKED),
    )

    assert render(report(imports=imports)).splitlines()[:2] == [
        "import torch: ok, 1.23 s, peak memory 512 MiB",
        "import late: not run",
    ]


def test_equal_hosts_fold_and_a_finding_is_told_once():
    old = [f"old{number}" for number in range(500)]
    findings = [finding("cpu-level", message="it needs SSE4.1", host=host) for host in old]
    gap = NotChecked("GPU architectures", "the profile names no GPU", ("bare",), Topic.GPUS)

    text = render(report(*findings, hosts=("new", *old, "new2", "bare"), not_checked=(gap,)))

    assert text.count("it needs SSE4.1") == 1
    assert rows(text.split("\n\n")[1]) == [
        ["host", "loader", "CPU", "driver", "GPU", "verdict"],
        ["new, new2", "ok", "ok", "ok", "ok", "PASS"],
        ["old0, old1, old2 and 497 more", "ok", "cpu-level", "ok", "ok", "FAIL"],
        ["bare", "ok", "ok", "ok", "not checked", "PASS"],
    ]
    assert "not checked: GPU architectures on bare (" in text
    assert "FAIL  1 error in 42 files, fails on 500 of 503 hosts" in text


@pytest.mark.parametrize("topic", Topic)
def test_a_column_is_left_out_by_a_gaps_topic_and_not_by_its_words(topic):
    typed = NotChecked("reworded", "why", ("a",), topic)
    worded = NotChecked(topic.value, "why", ("b",))

    text = render(report(hosts=("a", "b"), not_checked=(typed, worded)))

    _, a, b = rows(text.split("\n\n")[0])
    assert (a.count("not checked"), b.count("not checked")) == (1, 0)


def test_only_the_lines_that_differ_by_host_are_repeated():
    def too_old(host, version):
        evidence = (("needs", "driver 580"), ("but", f"it is {version}"))
        return finding("driver-too-old", evidence=evidence, host=host, fix="upgrade")

    findings = too_old("a", 470), too_old("b", 535), too_old("c", 470)

    assert render(report(*findings, hosts=("a", "b", "c", "d"))).splitlines()[1:6] == [
        "  needs   driver 580",
        "  but     on a, c: it is 470",
        "  but     on b: it is 535",
        "  hosts   a, b, c",
        "  fix     upgrade",
    ]


def test_each_path_has_a_row():
    paths = (
        CheckedPath("env", (SITE,), 42, "CUDA 13.0"),
        CheckedPath("pure"),
        CheckedPath("gone", error="gone: no such file"),
    )

    text = render(report(finding(), paths=paths))

    assert "  path    env\n" in text
    assert rows(text.split("\n\n")[1])[1:] == [
        ["env", "FAIL", "42", "1 error", "CUDA 13.0"],
        ["pure", "PASS", "0", "-", "no native code"],
        ["gone", "UNCHECKED", "-", "-", "gone: no such file"],
    ]
    assert text.splitlines()[-1].startswith("UNCHECKED  1 of 3 paths could not be checked, 1 error")
