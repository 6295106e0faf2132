import pytest

from gpuprobe.cli import check, imports
from gpuprobe.cli.flags import add_check_flags, options_from
from gpuprobe.cli.output import add_output_flags
from gpuprobe.cli.parser import Parser
from gpuprobe.cli.settings import with_settings
from gpuprobe.model.errors import InputError
from gpuprobe.model.options import Options
from tests.support.command import gpuprobe

SETTINGS = """\
[tool.gpuprobe]
ignore = ["undefined-symbol"]
strict = true
gpu = [8.6, "H100"]
driver = 570.10
library-path = ["a", "b"]
format = "json"
timeout = 30
"""
OPTIONS = Options(
    ignore=("undefined-symbol",),
    strict=True,
    gpus=("8.6", "H100"),
    driver="570.10",
    library_path="a:b",
)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, *words, add_arguments=check.add_arguments):
        (tmp_path / "pyproject.toml").write_bytes(text if type(text) is bytes else text.encode())
        parser = Parser("gpuprobe", "")
        add_arguments(parser)
        return with_settings(parser, words or ["path"])

    return read


@pytest.mark.parametrize(
    "saved",
    [
        SETTINGS,
        SETTINGS.replace("\n", "\r\n").encode("utf-8-sig"),
        SETTINGS.encode("utf-16"),
        SETTINGS.replace("library-path", "Library_Path").replace("gpu =", "gpus ="),
        SETTINGS.replace('["undefined-symbol"]', '"undefined-symbol"').replace("json", "JSON"),
    ],
    ids=["clean", "windows", "utf-16", "spelling", "one-value"],
)
def test_flags_by_name(read, saved):
    arguments = read(saved)

    assert (options_from(arguments), arguments.format) == (OPTIONS, "json")


def test_flags_win(read):
    arguments = read(SETTINGS, "--no-strict", "path", "--gpu", "T4", "--format=text")

    assert (arguments.strict, arguments.gpus, arguments.format) == (False, ["T4"], "text")
    assert arguments.driver == "570.10"


@pytest.mark.parametrize("flag", [["-o", "typed"], ["-otyped"], ["--output=typed"]])
def test_a_flag_wins_in_its_short_form_too(read, flag):
    assert read('[tool.gpuprobe]\noutput = "set"', "path", *flag).output == "typed"


def test_no_config(read):
    assert options_from(read(SETTINGS, "path", "--no-config")) == Options()


def test_each_command_takes_only_its_own(read):
    def add_arguments(parser):
        add_check_flags(parser, only=["library-path"])
        add_output_flags(parser, ("text", "nix"))

    other = read(SETTINGS, "--library-path=c", add_arguments=add_arguments)

    assert (options_from(other), other.format) == (Options(library_path="c"), "text")
    assert read(SETTINGS, add_arguments=imports.add_arguments).timeout == 30


def test_a_broken_file_that_never_names_us_is_not_our_concern(read):
    assert options_from(read("[project\n")) == Options()


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("ignore = [", "not valid TOML"),
        ("strict =\xa0true", "no-break space"),
        ("stricte = true", "unknown key 'stricte'; did you mean strict?"),
        ('ignore = ["undefined"]', "ignore: unknown rule 'undefined'"),
        ('strict = "maybe"', "strict: must be true or false"),
        ("cpu = true", "cpu: must be a string"),
        ("gpu = [[1]]", "gpu: must be a string or a list"),
        ('format = "yaml"', "invalid choice"),
        ('gpu = "T4"\ngpus = "L4"', "given twice"),
        ('write-baseline = "a.json"', "give it as a flag"),
        ('output = "../outside"', "inside the project"),
    ],
)
def test_a_bad_setting_names_the_file_and_the_cause(read, line, says):
    with pytest.raises(InputError, match=f"^pyproject.toml: .*{says}"):
        read(f"[tool.gpuprobe]\n{line}\n")


def test_settings_reach_the_verdict(project):
    (project / "pyproject.toml").write_text('[tool.gpuprobe]\nignore = ["missing-library"]\n')

    assert gpuprobe("check", "bad").returncode == 0
    assert gpuprobe("check", "bad", "--ignore", "bad-elf").returncode == 1


@pytest.mark.parametrize("hosts", ['"fleet"', '["fleet/a.json", "fleet/b.json"]'])
def test_a_fleet_does_not_stop_the_commands_that_look_at_one_host(project, build, hosts):
    for name in "ab":
        build.write(f"fleet/{name}.json", "{}")
    build.library("one/libone.so", "int one(void) { return 1; }")
    (project / "pyproject.toml").write_text(f"[tool.gpuprobe]\nhost = {hosts}\n")

    for words in (("tree", "good/libtop.so"), ("why", "one", "one")):
        done = gpuprobe(*words)
        assert (done.returncode, "for this machine" in done.stderr) == (0, True)
    assert gpuprobe("tree", "good/libtop.so", "--host", "fleet").returncode == 2


def test_the_import_setting_gives_way_to_typed_modules_and_to_a_saved_file(project):
    assert gpuprobe("requires", "good", "--format=json", "--output=needs.json").returncode == 0
    (project / "pyproject.toml").write_text('[tool.gpuprobe]\nimport = ["absent"]\n')

    assert [gpuprobe("imports", *typed).returncode for typed in (["os"], [])] == [0, 1]
    assert gpuprobe("check", "needs.json").returncode == 0
    assert gpuprobe("check", "needs.json", "--import=absent").returncode == 2
