"""From the words that were typed to a command's `run`.

Each command is the module of its name in this package, with `add_arguments(parser)` and
`run(arguments) -> int`. Only the one that is used gets imported.
"""

import importlib
from types import ModuleType

from gpuprobe import __version__
from gpuprobe.cli.pyproject import read_table
from gpuprobe.cli.streams import show
from gpuprobe.model.errors import InputError

_HELP = """\
usage: gpuprobe COMMAND [ARGUMENT...]

Will this build load and run on that machine, and if not, exactly why?

commands:
{commands}

options:
  -h, --help  show this; `gpuprobe COMMAND --help` shows a command's flags
  --version   show the version

exit status: 0 no error, 1 errors, 2 it could not check
"""
COMMANDS = {
    "check": "will this build load and run? Never runs the build's code",
    "fix": "the shortest plan that mends the errors, checked on an overlay. Changes nothing",
    "imports": "the static check, then a real import, with its failure explained",
    "tree": "which libraries load with a file, and by which rule",
    "why": "who needs a symbol, and who defines it",
    "explain": "what a rule, or an error message on stdin, means, and how to fix it",
    "host": "this machine: CPU, libc, driver, GPUs, toolkits; `--format json` is its profile",
    "requires": "the least that a host needs; `check` takes its JSON in place of the build",
    "diff": "what a new build needs or drops that the old one did not",
    "report": "host, requirements and findings, to paste into a bug report",
}


def dispatch(words: list[str]) -> int:
    if not words:
        raise InputError(f"name a command: {', '.join(COMMANDS)}; see `gpuprobe --help`")
    name, *rest = words
    if name == "help" and rest:
        name, rest = rest[0], ["--help"]
    if name in ("-h", "--help", "help"):
        rows = (f"  {command:10}  {summary}" for command, summary in COMMANDS.items())
        show(_HELP.format(commands="\n".join(rows)))
        return 0
    if name in ("-V", "--version"):
        show(f"gpuprobe {__version__}\n")
        return 0
    if name not in COMMANDS:
        from gpuprobe.model.phrases import suggestion

        hint = suggestion(name, COMMANDS) or "; see `gpuprobe --help`"
        raise InputError(f"unknown command {name!r}{hint}")
    command = importlib.import_module(f"gpuprobe.cli.{name}")
    only_paths = name == "check" and rest and not any(word.startswith("-") for word in rest)
    if only_paths and not read_table():
        return int(command.run(command.without_flags(rest)))
    return _parse_and_run(name, command, rest)


def _parse_and_run(name: str, command: ModuleType, words: list[str]) -> int:
    from gpuprobe.cli.parser import HelpShown, Parser
    from gpuprobe.cli.settings import with_settings

    parser = Parser(prog=f"gpuprobe {name}", description=COMMANDS[name])
    command.add_arguments(parser)
    try:
        return int(command.run(with_settings(parser, words)))
    except HelpShown:
        return 0
