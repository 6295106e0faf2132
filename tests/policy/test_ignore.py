import pytest

from gpuprobe.model.errors import InputError
from gpuprobe.model.options import Options
from gpuprobe.policy.apply import Policy
from tests.support.reports import SITE, finding, report


def is_dropped(found, *ignore):
    after = Policy(Options(ignore=ignore)).apply(report(found))
    assert after.ignored + len(after.findings) == 1
    return not after.findings


@pytest.mark.parametrize(
    ("ignore", "dropped"),
    [
        ("missing-library", True),
        (" Missing_Library ", True),
        ("bad-elf,missing-library", True),
        ("bad-elf", False),
        ("missing-library:libleaf*", True),
        ("missing-library:libtop.so", True),
        ("missing-library:pkg/*", True),
        ("missing-library:./pkg/", True),
        ("missing-library:/env/*", True),
        ("missing-library:top.so", False),
        ("missing-library:other/*", False),
        ("bad-elf:pkg/*", False),
    ],
)
def test_a_rule_and_a_glob(ignore, dropped):
    assert is_dropped(finding(), ignore) is dropped


def test_a_finding_stays_until_every_affected_file_is_ignored():
    shared = finding(details={"files": [f"{SITE}/pkg/libtop.so", f"{SITE}/other/libtoo.so"]})

    assert not is_dropped(shared, "missing-library:pkg/*")
    assert is_dropped(shared, "missing-library:pkg/*", "missing-library:other/*")


def test_a_damaged_library_is_ignored_with_the_files_that_load_it():
    files = [f"{SITE}/pkg/libleaf.so", f"{SITE}/other/libtop.so"]

    assert is_dropped(finding("bad-elf", file=files[0], details={"files": files}), "bad-elf:pkg/*")


def test_a_cause_on_many_hosts_is_counted_once():
    fleet = report(finding(host="a"), finding(host="b"), hosts=("a", "b"))

    assert Policy(Options(ignore=["missing-library"])).apply(fleet).ignored == 1


@pytest.mark.parametrize(
    ("ignore", "says"),
    [
        ("undefined-symbols", "did you mean undefined-symbol?"),
        ("", "unknown rule ''"),
        ("bad-elf:", "no pattern"),
    ],
)
def test_a_bad_ignore_is_refused(ignore, says):
    with pytest.raises(InputError, match=says):
        Policy(Options(ignore=[ignore]))
