"""One cause is one finding, with the right culprit. What accepted its parts accepts it."""

import json
from pathlib import Path

import pytest

from gpuprobe import check
from tests.support import causes
from tests.support.builder import Builder
from tests.support.findings import errors, warnings
from tests.support.loading import LACKS
from tests.support.oracles import import_error

# Written by the first release's --write-baseline, for the folder of the same name.
BASELINES = Path(__file__).parent / "first_release"


@pytest.fixture(scope="module", params=causes.BROKEN, ids=lambda each: each.__name__)
def released(request, tmp_path_factory):
    """A broken folder, and the baseline that the first release wrote for it."""
    build = Builder(tmp_path_factory.mktemp("causes") / "build")
    request.param(build)
    return build.root, json.loads((BASELINES / f"{request.param.__name__}.json").read_text())


def the_error(build, says):
    assert says in import_error(build.root, "top")
    report = check(build.root)
    assert warnings(report) == []
    (finding,) = report.errors
    return finding


def verdict(folder, baseline, accepted, ignored=()):
    file = folder.parent / "baseline.json"
    file.write_text(json.dumps({**baseline, "accepted": accepted}))
    return check(folder, baseline=str(file), ignore=tuple(ignored)).verdict


def by_subject(entry):
    return f"{entry['rule']}:{entry['subject']}"


def test_a_released_baseline_accepts_the_finding_in_place_of_several(released):
    folder, baseline = released

    assert len(baseline["accepted"]) > len(check(folder).errors) == 1
    assert verdict(folder, baseline, baseline["accepted"]) == "pass"


def test_a_baseline_that_lacks_one_of_them_does_not(released):
    folder, baseline = released

    assert verdict(folder, baseline, baseline["accepted"][1:]) == "fail"


def test_ignore_accepts_it_by_the_released_subjects_or_files(released):
    folder, baseline = released
    accepted = baseline["accepted"]
    by_file = [f"{each['rule']}:{file}" for each in accepted for file in each["files"]]

    assert verdict(folder, baseline, [], map(by_subject, accepted)) == "pass"
    assert verdict(folder, baseline, [], by_file) == "pass"
    assert verdict(folder, baseline, accepted[1:], [by_subject(accepted[0])]) == "pass"
    assert verdict(folder, baseline, [], [f"{accepted[0]['rule']}:elsewhere/"]) == "fail"


@pytest.mark.parametrize("extra", ["", "void nowhere(); void call() { nowhere(); }"])
def test_an_extension_for_another_torch(build, extra):
    causes.another_torch(build, extra)
    finding = the_error(build, "undefined symbol")

    assert len(finding.details["symbols"]) == 3 + bool(extra)
    assert "top 2.1.2" in finding.message
    assert "torch 2.3.0" in finding.message
    assert "pip install torch==2.1.2 " in finding.fix
    assert "link" not in finding.fix


@pytest.mark.parametrize("owned", [True, False])
def test_two_packages_for_a_cuda_torch(build, owned):
    causes.torch(build)
    needs = [build.library("../gone/libtorch_cuda.so"), build.root / "torch/lib/libc10.so"]
    modules = [build.extension(f"{name}/_ops", needs=needs) for name in ("top", "side")]
    for name in ("top", "side"):
        build.write(f"{name}/__init__.py", "import torch\nfrom . import _ops")
    if owned:
        build.distribution("both", "1.0", modules)
    found = check(build.root).errors

    assert "libtorch_cuda.so" in import_error(build.root, "top")
    assert {each.rule for each in found} == {"flavour-mismatch"}
    names = sorted(each.message.split()[0] for each in found)
    assert names == (["both"] if owned else ["side", "top"])


def test_libraries_that_only_another_torch_has(build):
    causes.torch(build)
    build.library("torch/lib/libtorch_cuda.so")
    needs = [build.library(f"../gone/libtorch_cuda_{each}.so") for each in ("cu", "cpp")]
    build.extension("top/_ops", needs=needs)
    build.write("top/__init__.py", "import torch\nfrom . import _ops")
    causes.install(build, "top", "0.13.1", ["torch==1.13.1"])
    finding = the_error(build, "libtorch_cuda_cu.so")

    assert "torch 2.3.0 has none: top 0.13.1 is built for another release" in finding.message
    assert "pip install torch==1.13.1 " in finding.fix


def test_a_runtime_that_only_another_torch_brings(build):
    causes.another_torch(build)
    runtime = build.library("torch/lib/libcudart.so.913")
    cuda = build.library("torch/lib/libtorch_cuda.so", needs=[runtime], runpath="$ORIGIN")
    needs = [build.root / "torch/lib/libc10.so", cuda, build.library("../gone/libcudart.so.912")]
    build.extension("top/_gpu", needs=needs, runpath="$ORIGIN/../torch/lib")
    build.write("top/__init__.py", "import torch\nfrom . import _gpu, _ops")
    causes.install(build, "torch", "2.3.0")
    causes.install(build, "top", "2.1.2", ["torch==2.1.2"])
    finding = the_error(build, "libcudart.so.912")

    assert "torch 2.3.0 comes with libcudart.so.913: top 2.1.2 is built" in finding.message
    assert "pip install torch==2.1.2 " in finding.fix
    assert len(finding.details["replaces"]) == 2


@pytest.mark.parametrize(
    ("needed", "defined"),
    [("&", "&"), ("&&", "&&"), ("const &", "const &"), ("volatile", "volatile"), ("&", "const")],
)
def test_a_method_is_traced_whatever_qualifies_it(build, needed, defined):
    source = f"struct S {{ void f(long) {defined}; }}; void S::f(long) {defined} {{}}"
    library = build.library("libs.so", source, cxx=True)
    source = f"struct S {{ void f(int) {needed}; }}; auto kept = &S::f;"
    build.extension("top", source, needs=[library], runpath="$ORIGIN", cxx=True)
    finding = the_error(build, "undefined symbol")

    assert finding.details["library"]["path"] == str(library)
    assert finding.details["near_misses"][0]["defined"] == f"S::f(long) {defined}"


def test_ignore_accepts_the_released_subject_where_another_symbol_is_now_first(build):
    source = "struct S { void b(long) &; }; void S::b(long) & {}"
    library = build.library("libs.so", source, cxx=True)
    source = "struct S { void a() &; void b(int) &; }; auto one = &S::a; auto two = &S::b;"
    build.extension("top", source, needs=[library], runpath="$ORIGIN", cxx=True)

    assert the_error(build, "undefined symbol").subject == "_ZNR1S1bEi"
    assert check(build.root, ignore=["undefined-symbol:_ZNR1S1aEv"]).verdict == "pass"
    assert check(build.root, ignore=["undefined-symbol:_ZNR1S1cEv"]).verdict == "fail"


def test_variants_of_which_none_loads(build):
    causes.no_variant(build)
    finding = the_error(build, "no variant loads")

    assert finding.subject == "libavcodec.so.907"
    assert len(finding.details["files"]) == 3
    assert "FFmpeg" in finding.fix


def test_variants_for_libraries_of_no_known_project(build):
    causes.no_variant(build, ["left", "right"])

    assert len(the_error(build, "no variant loads").details["libraries"]) == 6


def test_the_variant_whose_libraries_are_there_is_the_culprit(build):
    causes.no_variant(build, ["avcodec"])
    needs = [build.library("top/libavcodec.so.906", "int av_old;")]
    source = "extern int av_new; int *kept = &av_new;"
    variant = build.library("top/libcore6.so", source, needs=needs, runpath="$ORIGIN")
    causes.install(build, "top", "1.0")
    finding = the_error(build, "no variant loads")

    assert (finding.file, finding.subject) == (str(variant), "av_new")


def test_a_build_for_another_architecture(build):
    causes.another_architecture(build)
    finding = the_error(build, "_C.so")

    assert (finding.rule, finding.subject) == ("wrong-architecture", "aarch64")
    assert "base, top" in finding.fix


@pytest.mark.parametrize("same_size", [False, True])
def test_a_file_that_is_not_the_one_recorded(build, same_size):
    causes.intact(build)
    file = build.root / "top/libbase.so"
    if same_size:
        file.write_bytes(file.read_bytes().replace(b"base_size", b"base_area"))
    else:
        build.library("top/libbase.so", LACKS + "int base_table[9000] = {1};")
    finding = the_error(build, "undefined symbol")

    assert (finding.file, finding.details["changed"]) == (str(file), [str(file)])
    assert "is not the one that the RECORD of top 1.0 lists" in finding.message
    assert "pip install --force-reinstall --no-deps --no-cache-dir top==1.0 " in finding.fix


def test_a_changed_file_that_works_is_no_fault(build):
    causes.intact(build)
    with open(build.root / "top/libbase.so", "ab") as file:
        file.write(b"patched")

    assert import_error(build.root, "top") == ""
    assert check(build.root).findings == ()


def test_a_changed_file_is_not_blamed_for_what_the_system_lacks(build):
    causes.intact(build)
    gone = build.library("../gone/libgone.so.1")
    build.library("top/libbase.so", "int answer, base_size;", needs=[gone])

    assert "changed" not in the_error(build, "libgone.so.1").details


def test_a_patched_file_is_not_blamed_for_a_symbol_that_its_wheel_never_had(build):
    causes.intact(build)
    module = build.extension("top/_C", "extern int stray; int *kept = &stray;", suffix=".so")
    causes.install(build, "top", "1.0")
    module.write_bytes(module.read_bytes() + b"patched")

    assert "changed" not in the_error(build, "stray").details


def test_a_wheel_that_was_made_broken_has_no_changed_file(build):
    causes.replaced_file(build)
    causes.install(build, "top", "1.0")
    report = check(build.root)

    assert errors(report)
    assert not any("changed" in each.details for each in report.findings)
