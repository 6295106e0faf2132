"""The saved file: its schema, a sample that every later gpuprobe must read, and damaged ones."""

import copy
import json
import random
from pathlib import Path

import jsonschema
import pytest

import gpuprobe
from gpuprobe.cpu.x86_64.features import FEATURES
from gpuprobe.formats import requirements_v1
from tests.support.command import gpuprobe as command
from tests.support.command import refusal
from tests.support.findings import errors
from tests.support.fleet import profile

SAMPLE = Path(__file__).with_name("format-1.json")
SCHEMA = json.loads(
    (Path(gpuprobe.__file__).parent / "requirements/requirements.schema.json").read_text()
)


def test_the_published_schema_is_that_of_the_reader():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    head, body = {"schema": 1, "kind": "requirements"}, requirements_v1.SHAPE.schema
    constants = {key: {"const": value} for key, value in head.items()}

    assert {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "What `gpuprobe requires --format json` writes",
        **body,
        "properties": {"$schema": {"type": "string"}, **constants, **body["properties"]},
        "required": [*head, *body["required"]],
    } == SCHEMA


def test_the_format_has_a_word_for_each_cpu_feature():
    floor = SCHEMA["properties"]["cpu_features"]["items"]
    for name in FEATURES:
        jsonschema.validate({"name": name, "file": ""}, floor)


def test_format_1_is_read_and_written_unchanged():
    document = json.loads(SAMPLE.read_text())

    jsonschema.validate(document, SCHEMA)
    assert gpuprobe.requirements_document(gpuprobe.requires(SAMPLE)) == document


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ({"cpu": "haswell", "glibc": "2.28", "driver": "580.65.06", "gpus": ["H100"]}, []),
        ({"cpu": "nehalem"}, [("cpu-level", "x86-64-v3")]),
        ({"glibc": "2.17"}, [("missing-version", "GLIBC_2.25")]),
        ({"driver": "470.82.01"}, [("driver-too-old", "CUDA 12.4")]),
        ({"driver": "580.65.06", "gpus": ["V100"]}, [("gpu-unsupported", "sm_70")]),
        ({"libraries": {"libc.so.6": []}}, [("missing-library", "libmpi.so.40")]),
    ],
)
def test_format_1_keeps_its_meaning(tmp_path, host, expected):
    assert errors(gpuprobe.check(SAMPLE, hosts=profile(tmp_path, "host", **host))) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it_under_any_name(tmp_path, encoding):
    (file := tmp_path / "NEEDS").write_text(SAMPLE.read_text(), encoding, newline="\r\n")

    assert gpuprobe.requires(file) == gpuprobe.requires(SAMPLE)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:900], "is cut short"),
        (lambda text: "", "is empty"),
        (lambda text: text.replace('"schema": 1', '"schema": 2, "new": 1'), "upgrade gpuprobe"),
        (lambda text: text.replace('"glibc"', '"glib"'), "unknown key 'glib'"),
        (lambda text: text.replace('"2.25"', '"2.17"'), "its glibc does not follow"),
        (lambda text: text.replace('"must"', "3"), "builds[0].cpu.needs[0].basis must be one of"),
        (lambda text: '{"cpu": "haswell"}', "give it with --host"),
        (lambda text: '{"verdict": "pass"}', "is a report"),
        (lambda text: '{"a":' * 100_000, "nested too deeply"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, damage, cause):
    (file := tmp_path / "needs.json").write_text(damage(SAMPLE.read_text()))

    line = refusal(command("check", file))

    assert str(file) in line
    assert cause in line


def _places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, each in members:
        yield value, key
        if isinstance(each, dict | list):
            yield from _places(each)


def test_any_value_anywhere_is_refused_or_judged(tmp_path):
    sample, chance = json.loads(SAMPLE.read_text()), random.Random(6)
    hosts = [profile(tmp_path, "a", cpu="k8", glibc="2.17", driver="535", gpus=["sm_120"]), "nixos"]
    refused = 0
    for at in range(len(list(_places(sample)))):
        document = copy.deepcopy(sample)
        holder, key = list(_places(document))[at]
        kept = type(holder[key])()
        holder[key] = chance.choice([kept, kept, None, -1, "/", "\0", [[]], {"": 1}])
        (file := tmp_path / "needs.json").write_text(json.dumps(document))
        try:
            assert gpuprobe.check(file, hosts=hosts, ignore="driver-unreachable:x*").hosts == (
                "a",
                "nixos",
            )
        except gpuprobe.InputError:
            refused += 1
    assert refused > at / 2
