import os
import pwd
import re
import shutil

import pytest

from gpuprobe import InputError, bug_report
from tests.support.command import gpuprobe, refusal
from tests.support.fleet import save


def sections(text):
    return dict(part.split("\n\n", 1) for part in text.split("#### ")[1:])


def test_it_tells_of_the_active_environment(project):
    variables = {"VIRTUAL_ENV": str(project / "bad"), "CUDA_VISIBLE_DEVICES": "", "TOKEN": "s3cret"}

    done = gpuprobe("report", variables=variables)

    told = sections(done.stdout)
    assert done.returncode == 1
    assert "glibc" in told["Host"]
    assert "| `libleaf.so` | required | `libtop.so` |" in told["Requirements"]
    assert "error[missing-library] libtop.so" in told["Findings"]
    assert "| `CUDA_VISIBLE_DEVICES` | set, and empty |" in told["Variables"]
    assert "TOKEN" not in done.stdout and "s3cret" not in done.stdout


def test_it_names_no_user_and_no_host(project):
    account, machine = pwd.getpwuid(os.getuid()).pw_name, os.uname().nodename
    home = project / "jdoe"
    folder = shutil.copytree("bad", home / f"{machine}-{account}")
    variables = {
        "HOME": str(home),
        "USER": "jdoe",
        "LD_LIBRARY_PATH": f"{home}/lib:/scratch/jdoe_libs:/home/colleague/lib",
        "CUDA_VISIBLE_DEVICES": "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6",
    }

    text = gpuprobe("report", folder, variables=variables).stdout

    assert "`~/lib:/scratch/<user>_libs:/home/<user>/lib`" in text
    assert "error[missing-library] libtop.so" in text
    for private in ("jdoe", "colleague", "8932f937", account, machine):
        assert not re.search(rf"\b{re.escape(private)}\b", text)


def test_a_path_that_cannot_be_checked_still_tells_of_the_host(project):
    for words in (["absent"], ["good", "--python", "absent"]):
        done = gpuprobe("report", *words)

        told = sections(done.stdout)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, list(told)) == (2, ["Host", "Variables", "Findings"])
        assert "glibc" in told["Host"]
        assert "absent" in line and "absent" in told["Findings"]
    with pytest.raises(InputError, match="absent"):
        bug_report("absent")


def test_requirements_that_cannot_be_had_cost_only_their_section(project):
    """`check` finds the module in gpuprobe's own environment, where `requires` does not look."""
    done = gpuprobe("report", "good", "--import", "packaging")

    told = sections(done.stdout)
    assert (done.returncode, list(told)) == (0, ["Host", "Variables", "Findings"])
    assert "not checked: the requirements" in told["Findings"]


def test_an_active_environment_that_is_gone_is_named_as_that(tmp_path):
    done = gpuprobe("report", variables={"VIRTUAL_ENV": str(tmp_path / "gone")})

    assert done.returncode == 2
    assert "the active environment" in done.stderr


def test_it_does_not_replace_the_file_that_it_tells_of(project):
    saved = save(project / "needs.json", "good")

    assert "would replace" in refusal(gpuprobe("report", saved, "--output", saved))
