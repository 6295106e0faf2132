"""From the words that were typed to a command's `run`.

Each command is the module of its name in this package, with `add_arguments(parser)` and
`run(arguments) -> int`. Only the one that is used gets imported.
"""

import importlib
from types import ModuleType

from gpuprobe import __version__
from gpuprobe.cli.pyproject import read_table
from gpuprobe.cli.streams import help_width, show
from gpuprobe.model.errors import InputError
from gpuprobe.report.style import Style

COMMANDS = {
    "check": "will this build load and run? Never runs the build's code",
    "fix": "print the commands that repair the errors. Changes nothing",
    "imports": "check, then really import, and explain a failure",
    "tree": "show which libraries load with a file, and from where",
    "why": "show who needs a symbol, and who defines it",
    "explain": "say what an error message or a rule means, and how to fix it",
    "host": "describe this machine: CPU, libc, driver, GPUs and toolkits",
    "requires": "list what a machine needs to run this build",
    "diff": "show what a new build needs or drops that the old one did not",
    "report": "gather the machine's details and the findings for a bug report",
}
_EXAMPLES = {
    "gpuprobe check": "the active venv or conda environment",
    "gpuprobe check .venv --gpu H100": "for a GPU that this machine lacks",
    "gpuprobe check image.tar": "a container image",
    "gpuprobe fix .venv": "the commands that repair it",
    "gpuprobe explain - < build.log": "what an error means",
}


def dispatch(words: list[str]) -> int:
    if not words:
        show(_help())
        return 2  # Nothing was checked: `gpuprobe $EMPTY` in a script must not pass.
    name, *rest = words
    if name == "help" and rest:
        name, rest = rest[0], ["--help"]
    if name in ("-h", "--help", "help"):
        show(_help())
        return 0
    if name in ("-V", "--version"):
        show(f"gpuprobe {__version__}\n")
        return 0
    if name not in COMMANDS:
        from gpuprobe.model.phrases import suggestion

        hint = suggestion(name, COMMANDS) or "; see `gpuprobe --help`"
        raise InputError(f"unknown command {name!r}{hint}")
    command = importlib.import_module(f"gpuprobe.cli.{name}")
    plain = command.plain_arguments(rest) if name == "check" else None
    if plain and not read_table():
        return int(command.run(plain))
    return _parse_and_run(name, command, rest)


def _help() -> str:
    wrap = Style(width=help_width()).paragraph
    beside = help_width() >= 76
    examples = (
        f"  {command:33}# {purpose}" if beside else f"  # {purpose}\n  {command}"
        for command, purpose in _EXAMPLES.items()
    )
    lines = [
        "usage: gpuprobe COMMAND [ARGUMENT...]\n",
        wrap("Will this build load and run on that machine? If not, why, and what fixes it?"),
        "\ncommands:",
        *(wrap(summary, f"  {command:10}") for command, summary in COMMANDS.items()),
        "\nexamples:",
        *examples,
        "",
        wrap("`gpuprobe COMMAND --help` shows a command's flags, and --version the release."),
        wrap("exit status: 0 no error, 1 errors, 2 it could not check"),
    ]
    return "\n".join(lines) + "\n"


def _parse_and_run(name: str, command: ModuleType, words: list[str]) -> int:
    from gpuprobe.cli.parser import HelpShown, Parser
    from gpuprobe.cli.settings import with_settings

    parser = Parser(prog=f"gpuprobe {name}", description=COMMANDS[name])
    command.add_arguments(parser)
    try:
        return int(command.run(with_settings(parser, words)))
    except HelpShown:
        return 0
