import json
import os

import pytest

from gpuprobe.model.errors import InputError
from gpuprobe.model.options import Options
from gpuprobe.model.report import CheckedPath
from gpuprobe.policy.apply import Policy
from tests.support.reports import SITE, finding, report


@pytest.fixture
def file(tmp_path):
    return tmp_path / "baseline.json"


def write(file, before):
    return Policy(Options(write_baseline=str(file))).apply(before)


def judge(file, after):
    return Policy(Options(baseline=str(file))).apply(after)


def test_writing_accepts_errors_and_warnings_and_leaves_notes(file):
    note = finding("driver-missing", "note")

    written = write(file, report(finding(), finding("static-tls", "warning"), note))

    assert (written.verdict, written.baselined, written.findings) == ("pass", 2, (note,))


def test_it_survives_a_rebuild_into_another_store_path(file):
    def built(letter, version):
        out = f"/nix/store/{letter * 32}-pkg-{version}"
        dependency = f"/nix/store/{letter * 32}-dep-{version}/lib/libdep.so"
        found = finding(file=f"{out}/lib/libtop.so", details={"files": [dependency]}, path=letter)
        return report(found, paths=(CheckedPath(letter, (out,), 1),))

    write(file, built("a", "1.0"))

    assert judge(file, built("b", "1.1")).findings == ()
    assert "/nix" not in file.read_text()


@pytest.mark.parametrize(
    "change",
    [
        {"rule": "bad-elf"},
        {"severity": "error"},
        {"subject": "libother.so"},
        {"file": f"{SITE}/other/libtop.so"},
        {"details": {"files": [f"{SITE}/pkg/libsecond.so"]}},
        {"host": "gpu-node"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_is_new_still_fails(file, change):
    write(file, report(finding(severity="warning")))
    new = finding(**{"severity": "warning", **change})

    assert judge(file, report(finding(severity="warning"), new)).findings == (new,)


def test_a_lost_symbol_cannot_hide_behind_accepted_ones(file):
    def lost(*names):
        symbols = [{"mangled": name, "demangled": name} for name in names]
        return report(finding("undefined-symbol", subject=names[0], details={"symbols": symbols}))

    write(file, lost("a", "b"))

    assert judge(file, lost("b")).verdict == "pass"
    assert judge(file, lost("a", "b", "c")).verdict == "fail"


def test_the_first_format_stays_readable(file):
    file.write_text(
        '{"schema": 1, "kind": "baseline", "accepted": [{"rule": "missing-library", '
        '"subject": "libleaf.so", "severity": "error", "hosts": ["local"], '
        '"files": ["pkg/libtop.so"], "reason": "an optional plugin"}]}'
    )

    assert judge(file, report(finding())).baselined == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_reads_as_people_save_it(file, encoding):
    write(file, report(finding()))
    text = file.read_text().replace("\n", "\r\n").replace('"rule"', '"Rule"')
    file.write_bytes(text.replace("missing-library", "Missing-Library").encode(encoding))

    assert judge(file, report(finding())).baselined == 1


def entry(**fields):
    fields = {"rule": "bad-elf", "subject": "a", "severity": "error", **fields}
    return json.dumps({"schema": 1, "accepted": [fields]})


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "is empty"),
        (entry()[:-9], "is cut short"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "not a JSON object"),
        ('{"schema": 1, "findings": []}', "not a baseline"),
        ('{"schema": 2, "accepted": []}', "schema 2, which is newer"),
        ('{"accepted": []}', "schema must be the number 1"),
        (entry(rule="bad-elves"), "unknown rule 'bad-elves'"),
        (entry(severity="fatal"), "severity must be one of error, warning, note, not 'fatal'"),
        (entry(file=["a"]), r"unknown key 'file' in accepted\[0\]; did you mean files"),
        (entry(files=[1]), r"files\[0\] must be a text"),
        (entry(subject=None), "subject must be a text"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_baseline_is_named_with_its_cause(file, text, says):
    file.write_text(text)

    with pytest.raises(InputError, match=f"^{file}: .*{says}"):
        Policy(Options(baseline=str(file)))


def test_a_key_that_a_merge_left_twice_counts_as_its_last(file):
    write(file, report(finding()))
    file.write_text(file.read_text().replace('"severity"', '"severity": "note", "severity"'))

    assert judge(file, report(finding())).baselined == 1


def test_it_may_come_through_a_pipe(file):
    write(file, report(finding()))
    ours, theirs = os.pipe()
    os.write(theirs, file.read_bytes())
    os.close(theirs)

    with open(ours):
        assert judge(f"/dev/fd/{ours}", report(finding())).baselined == 1


def test_a_pipe_with_no_writer_is_refused_without_waiting(file):
    os.mkfifo(file)

    with pytest.raises(InputError, match="is empty"):
        Policy(Options(baseline=str(file)))


def test_another_kind_of_file_is_not_overwritten(file):
    file.write_text('{"name": "a profile"}')

    with pytest.raises(InputError, match="will not replace"):
        write(file, report(finding()))
    assert file.read_text() == '{"name": "a profile"}'


def test_a_run_that_could_not_check_everything_writes_nothing(file):
    write(file, report(finding(), paths=(CheckedPath("gone", error="no such file"),)))

    assert not file.exists()


def test_a_failed_write_keeps_the_old_baseline(file, monkeypatch):
    write(file, report(finding()))
    before = file.read_text()

    def disk_is_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(InputError, match="No space left"):
        write(file, report())

    assert (file.read_text(), os.listdir(file.parent)) == (before, [file.name])


def test_writing_keeps_a_link_and_its_file_s_mode(file, tmp_path):
    write(file, report())
    file.chmod(0o640)
    (link := tmp_path / "link").symlink_to(file)

    write(link, report(finding()))

    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640
    assert "libleaf.so" in file.read_text()


def test_entries_for_each_library_cover_the_finding_that_merges_them(file):
    def lost(*names, users=""):
        files = [f"{SITE}/pkg/{each}.so" for each in users or names]
        details = {"libraries": [f"lib{each}.so" for each in names], "files": files}
        return finding(subject=f"lib{names[0]}.so", file=files[0], details=details)

    write(file, report(lost("a"), lost("b")))

    assert judge(file, report(lost("a", "b"))).verdict == "pass"
    assert judge(file, report(lost("a", "c", users="ab"))).verdict == "fail"
    assert judge(file, report(lost("a", "b", users="abc"))).verdict == "fail"
