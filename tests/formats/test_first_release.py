"""What users stored with release 0.1.0 (7c0af34) gives that release's verdicts.

That release wrote first_release/hosts/saved.json (with a stand-in for the driver), the requirements
and the baselines, and verdicts.json is what it said to each `gpuprobe check ARGUMENTS` in that
folder. The other profiles and the settings are typed. Never edit these files.
"""

import json
from pathlib import Path

import pytest

import gpuprobe
from tests.formats import release_builds
from tests.support.command import gpuprobe as command

FOLDER = Path(__file__).with_name("first_release")
VERDICTS = json.loads((FOLDER / "verdicts.json").read_text())
# The release applied `ignore = "RULE:folder/"` to a build's top folders, but not to a saved file's.
VERDICTS["broken.json"]["findings"].remove("saved error undefined-symbol gone")
# It also split the libraries of one optional part, which are one finding for the build itself.
for _arguments in ("broken.json", "broken.json --no-config --host hosts --host nixos"):
    VERDICTS[_arguments]["findings"].remove("saved warning missing-library libtwo.so.1")


@pytest.mark.parametrize("arguments", VERDICTS)
def test_the_verdict_is_the_release_s(build, arguments):
    path, *flags = arguments.split()
    if not path.endswith(".json"):
        path = getattr(release_builds, path)(build)

    done = command("check", path, *flags, "--format=json", cwd=FOLDER)

    findings = json.loads(done.stdout)["findings"]
    found = sorted("{host} {severity} {rule} {subject}".format_map(each) for each in findings)
    assert {"exit": done.returncode, "findings": found} == VERDICTS[arguments]


@pytest.mark.parametrize("name", ["gpu.json", "cpu.json", "broken.json", "tagged.json"])
def test_requirements_are_read_whole(name):
    written = gpuprobe.requirements_document(gpuprobe.requires(FOLDER / name))

    assert written == json.loads((FOLDER / name).read_text())
