import io
import random
import textwrap
import tracemalloc

import pytest

from gpuprobe.api.explain import explain_log
from gpuprobe.explanations.tables import messages
from tests.support.oracles import dlopen_error

MANGLED = "_ZN3c104cuda9SetDeviceEi"
TRACEBACK = f"""\
Traceback (most recent call last):
  File "/opt/my-env/lib/python3.12/site-packages/ext/__init__.py", line 3, in <module>
    import ext._C
ImportError: _C.so: undefined symbol: {MANGLED}
"""


def found(log):
    return [(each.rule, [s.subject for s in each.sightings]) for each in explain_log(log)]


def test_a_traceback_gives_the_name_and_the_commands():
    (diagnosis,) = explain_log(TRACEBACK)
    (sighting,) = diagnosis.sightings

    assert (sighting.line, sighting.file) == (4, "_C.so")
    assert sighting.demangled == "c10::cuda::SetDevice(int)"
    assert diagnosis.commands == (
        "gpuprobe check /opt/my-env",
        f"gpuprobe why {MANGLED} /opt/my-env",
    )


@pytest.mark.parametrize(
    "saved",
    [
        TRACEBACK.replace("\n", "\r\n").encode("utf-16"),
        TRACEBACK.replace("\n", "\r").encode("utf-8-sig"),
        TRACEBACK.replace("undefined", "\x1b[1;31mundefined\x1b[0m"),
        "".join(f"2026-01-01T00:00:00Z pkg> {line}\n" for line in TRACEBACK.splitlines()),
        repr({"log": TRACEBACK}),
        b"\0\xff" * 9000 + TRACEBACK.replace("\n", " ").encode() + b"\xfe" * 9000,
    ],
    ids=["utf-16", "cr", "colour", "prefixed", "quoted", "binary"],
)
def test_logs_as_people_save_them(saved):
    assert found(saved) == [("undefined-symbol", [MANGLED])]


def cut(line, width):
    return [line[at : at + width] for at in range(0, len(line), width)]


def folded(line, width):
    return textwrap.wrap(line, width, break_on_hyphens=False)


WRAPPINGS = {
    "terminal": cut,
    "copied": lambda line, width: [each.rstrip() for each in cut(line, width)],
    "words": folded,
    "ci": lambda line, width: [f"2026-01-01T00:00:00.1Z #8 1.25 {e}" for e in cut(line, width)],
    "pytest": lambda line, width: [f"E   {each}" for each in folded(line, width)],
    "box": lambda line, width: [f"│ {each:{width}} │" for each in folded(line, width)],
}
BEFORE = (
    '  File "/srv/projects/a-rather-long-name/env/lib/python3.12/site-packages/ext/loading.py", '
    "line 3, in <module>"
)


def names(log):
    """What `bad-elf` has for a subject is the rest of its line."""
    return [(rule, rule == "bad-elf" or subjects) for rule, subjects in found(log)]


@pytest.mark.parametrize("width", [47, 80])
@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_every_message_is_known_wherever_it_is_wrapped(wrap, width):
    for example in (each for message in messages() for each in message.examples):
        lines = [BEFORE, example, "make: *** [Makefile:3: all] Error 1"]
        log = "\n".join(piece for line in lines for piece in wrap(line, width))

        assert names(log) == names(example), log


def test_a_long_path_and_a_long_name_are_whole_at_every_width():
    name = "_ZN5torch4cuda4nccl6detail16throw_nccl_errorE12ncclResult_t"
    file = "/opt/my-env/lib/python3.12/site-packages/torch/lib/libtorch_python.so"
    for width in range(40, 165):
        log = "\n".join(cut(f"ImportError: {file}: undefined symbol: {name}", width))

        (diagnosis,) = explain_log(log)

        assert (diagnosis.sightings[0].file, diagnosis.sightings[0].subject) == (file, name), log
        assert diagnosis.commands[0] == "gpuprobe check /opt/my-env"


@pytest.mark.parametrize("after", ["Done", "exit", "FAILED", "Traceback (most recent call last):"])
@pytest.mark.parametrize("name", ["cublasLtCreate", MANGLED])
def test_lines_that_were_not_wrapped_stay_apart(name, after):
    error = f"libfoo.so: undefined symbol: {name}"
    log = f"-- Now loading each plugin that lies in /opt/app/plugins\n{error}\n{after}\n" * 2

    ((sighting,),) = (each.sightings for each in explain_log(log))

    assert (sighting.line, sighting.text) == (2, error)


def test_a_wrapped_message_is_whole_across_the_blocks_of_a_long_log():
    message = "\n".join(cut(f"ImportError: _C.so: undefined symbol: {MANGLED}", 50))
    for before in (20, 55):
        assert found("\n" * ((1 << 20) - before) + message) == [("undefined-symbol", [MANGLED])]


def test_a_real_error_tells_which_string_abi_its_file_has(build):
    source = "#include <string>\nextern std::string f(std::string); auto *pointer = f;"
    old = build.library("libold.so", source, cxx=True, flags=["-D_GLIBCXX_USE_CXX11_ABI=0"])
    new = build.library("libnew.so", source, cxx=True)

    assert "the old `std::string`" in explain_log(dlopen_error(old))[0].causes[0]
    assert "the new `std::string`" in explain_log(dlopen_error(new))[0].causes[0]


def test_a_command_quotes_what_came_from_the_log():
    (diagnosis,) = explain_log("ImportError: /tmp/a;b/{x}.so: undefined symbol: f$g")

    assert diagnosis.commands[1] == "gpuprobe why 'f$g' '/tmp/a;b/{x}.so'"


def test_repeats_are_told_once_and_the_rest_is_owned_up_to():
    log = "".join(f"a.so: undefined symbol: f{number // 3}\n" for number in range(300))

    assert found(log) == [("undefined-symbol", ["f0", "f1", "f2", "f3", "f4"])]
    assert explain_log(log)[0].more


def test_a_vague_error_gives_way_to_a_telling_one():
    vague = "ModuleNotFoundError: No module named 'yaml'\n"

    assert found(vague) == [("missing-module", ["yaml"])]
    assert found(vague + TRACEBACK) == [("undefined-symbol", [MANGLED])]


@pytest.mark.parametrize(
    "log",
    [
        "",
        "-- Looking for pthread_create - not found\nsignal 45 handled\nexit code 1320",
        "Killed 3 stale workers\nptxas info: 0 bytes gmem\nCUDA error: out of memory",
        random.Random(0).randbytes(1 << 20),
    ],
    ids=["empty", "configure", "other", "random"],
)
def test_nothing_is_made_up(log):
    assert explain_log(log) == ()


@pytest.mark.parametrize("filler", [b"x", b"\n"])
@pytest.mark.parametrize("megabytes", [1, 2])
def test_a_message_is_whole_across_the_blocks_of_a_long_log(filler, megabytes):
    message = b" a.so: undefined symbol: " + MANGLED.encode() + b" "
    for cut in (10, 30):
        before = filler * ((megabytes << 20) - cut)

        (diagnosis,) = explain_log(before + message + filler * 100)

        assert [each.subject for each in diagnosis.sightings] == [MANGLED]
        assert diagnosis.sightings[0].line == before.count(b"\n") + 1


def test_a_huge_line_is_read_in_bounded_memory():
    log = io.BytesIO(b"\0" * (32 << 20) + b" Illegal instruction")
    tracemalloc.start()
    try:
        assert found(log) == [("cpu-level", [""])]
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
