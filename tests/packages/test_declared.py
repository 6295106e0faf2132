"""`Requires-Dist` lines, as real distributions write them."""

import pytest

from gpuprobe.fs.local import LOCAL
from gpuprobe.packages.declared import parse, rejects
from gpuprobe.packages.origins import Origins


def one(line):
    (requirement,) = parse((line,))
    return requirement


@pytest.mark.parametrize(
    ("line", "name", "text", "oldest"),
    [
        ("torch==2.9.1", "torch", "torch==2.9.1", "2.9.1"),
        ("Nvidia_CUDNN.cu12 (>=9.1)", "nvidia-cudnn-cu12", "Nvidia_CUDNN.cu12>=9.1", "9.1"),
        ("toolkit[nvcc] ==13.0.*; os_name=='posix'", "toolkit", "toolkit[nvcc]==13.0.*", "13.0"),
        ("numpy<3", "numpy", "numpy<3", None),
        ("torch @ https://example.org/torch.whl", "torch", "torch", None),
        ("pytz (>dev)", "pytz", "pytz", None),
        ("deep; " + "(" * 5000, "deep", "deep", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_line_gives_a_name_and_what_to_install(line, name, text, oldest):
    requirement = one(line)

    assert (requirement.name, requirement.text, requirement.oldest) == (name, text, oldest)


def test_a_line_with_no_name_hides_no_other():
    assert [each.name for each in parse(("", ">=1", "\0", "numpy"))] == ["numpy"]


def test_a_marker_is_judged_for_the_target():
    old = one("tomli; python_version < '3.11'")
    arm = one("nvpl; platform_machine == 'aarch64'")

    assert [old.applies((3, minor)) for minor in (9, 10, 11)] == [True, True, False]
    assert [arm.applies(None, machine) for machine in ("aarch64", "x86_64")] == [True, False]


def test_only_an_extra_that_is_asked_for_applies():
    optional = one("cupy; extra=='gpu' or extra == \"all\"")

    assert optional.extras == ["gpu", "all"]
    assert [optional.applies(None, extra=e) for e in ("", "gpu", "test")] == [False, True, False]
    assert one("extra-codecs; os_name != 'extra'").extras == []


@pytest.mark.parametrize(
    ("specifier", "version", "rejected"),
    [
        ("==2.9.1", "2.9.1+cu128", False),
        ("==2.9.1+cu128", "2.9.1+cpu", True),
        (">=2.9", "2.10.0.dev1", False),
        (">=2.10", "2.9", True),
        ("", "1", False),
        (">=2", "1_unknown!", False),
        ("1.2|1.3", "1.0", False),
    ],
)
def test_only_a_version_that_is_known_not_to_fit_is_rejected(specifier, version, rejected):
    assert rejects(specifier, version) is rejected


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_requirements_are_read_from_the_headers_alone(tmp_path, newline):
    (folder := tmp_path / "app-1.0.dist-info").mkdir()
    lines = ["Name: app", "Requires-Dist: Torch>=2", "", "Requires-Dist: prose"]
    (folder / "METADATA").write_text("\n".join(lines), newline=newline)
    origins = Origins(LOCAL, [str(tmp_path)])
    (app,) = origins.distributions

    assert [each.text for each in origins.declared(app)] == ["Torch>=2"]
    assert (origins.dependents("torch"), origins.dependents("prose")) == ([app], [])
