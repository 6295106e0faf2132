"""`import-failed`: a real import fails, and no static finding says why."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.loading.import_symptoms import missing_libraries, missing_symbols
from gpuprobe.elf.demangle import demangle
from gpuprobe.fixes.actions import Action, Manual, RunCommand
from gpuprobe.import_run.records import Exited, Hung, ImportAttempt, Signalled, Uncaught
from gpuprobe.model.crash import CrashSite
from gpuprobe.model.finding import Rule, Severity

_LINES_SHOWN = {"traceback": 40, "stack": 12, "printed": 12}
_LONGEST_LINE = 400


class Account(NamedTuple):
    """How an import ended, in words."""

    ending: str
    """Completes "import torch ...": "raised OSError: ..."."""
    fix: Action
    details: dict[str, Any]
    file: str = ""
    lines: tuple[tuple[str, str], ...] = ()
    frames: tuple[str, str] = ("stack", "")
    """The traceback or the stack, with its label."""


def judge_import(attempt: ImportAttempt, subject: str, site: CrashSite | None) -> Diagnostic:
    account = account_of(attempt, site)
    action = f"import {subject}" if attempt.module else f"after importing {subject}, Python"
    evidence = [("cause", f"{action} {_clipped(account.ending)}"), *account.lines]
    evidence += (*_excerpt(*account.frames), *_excerpt("printed", attempt.output))
    return Diagnostic(
        Rule.IMPORT_FAILED,
        Severity.ERROR,
        account.file,
        subject,
        f"{action} {account.ending}",
        [account.fix],
        {"module": attempt.module, **account.details, "output": attempt.output},
        evidence,
        problem=attempt,
    )


def account_of(attempt: ImportAttempt, site: CrashSite | None) -> Account:
    match attempt.failure:
        case Uncaught() as raised:
            return _raised(attempt, raised)
        case Signalled() as death:
            return _signalled(death, site)
        case Hung(timeout, stack):
            fix = "find what it waits for (a network, a lock), or raise --timeout if it is slow"
            if attempt.module is None:
                fix = "end the threads and exit handlers that the import starts, or use daemons"
            details = {"ending": "timeout", "timeout": timeout, "stack": stack}
            ending = f"hung: timed out after {timeout:g} s"
            return Account(ending, Manual(fix), details, frames=("stack", stack))
        case Exited(status):
            fix = 'an import must return: move the exit under `if __name__ == "__main__"`'
            if attempt.module is None:
                fix = "fix the exit handler or the destructor that the import registers"
            elif status:
                fix = f"its output should say why; {fix}" if attempt.output else fix
            ending, details = f"exited with status {status}", {"ending": "exit", "status": status}
            return _with_loader(attempt, Account(ending, Manual(fix), details))
    raise ValueError(f"import {attempt.module} did not fail")


def _raised(attempt: ImportAttempt, raised: Uncaught) -> Account:
    error = raised.chain[0]
    details = {"ending": "exception", "exception": error.kind, "traceback": raised.traceback}
    fix = "fix the error in the traceback"
    if attempt.not_found:
        fix = "check the name, and that the package is on the interpreter's path or PYTHONPATH"
        del details["traceback"]  # it has no frames
    elif error.kind == "ModuleNotFoundError" and error.module:
        fix = f"install what provides {error.module}, and declare it as a dependency"
    frames = ("traceback", "" if attempt.not_found else raised.traceback)
    return _with_loader(attempt, Account(f"raised {error}", Manual(fix), details, frames=frames))


def _with_loader(attempt: ImportAttempt, account: Account) -> Account:
    """For what the static check cannot see, such as a name that is made at run time."""
    for symbol in missing_symbols(attempt):
        name, shows = demangle(symbol), "` shows what needs and what defines the symbol"
        return account._replace(
            ending=account.ending + (f" ({name})" if name != symbol else ""),
            fix=RunCommand(("gpuprobe", "why", symbol, "PATH"), before="`", after=shows),
            details={**account.details, "symbol": symbol, "demangled": name},
            lines=(("needs", name),),
        )
    for library in missing_libraries(attempt):
        return account._replace(
            fix=Manual(f"install {library} where the loader looks, or open it by its full path"),
            details={**account.details, "library": library},
            lines=(("needs", library),),
        )
    return account


def _signalled(death: Signalled, site: CrashSite | None) -> Account:
    name = _signal_name(death.number)
    ending = f"was killed by {name} ({signal.strsignal(death.number)})"
    details: dict[str, Any] = {"ending": "signal", "signal": name, "stack": death.stack}
    fix = "run the import under a debugger; the stack shows the Python line that led there"
    if death.number == signal.SIGKILL:
        fix = "the kernel sends this when memory runs out: see the peak memory and the limits"
    if site is None:
        return Account(ending, Manual(fix), details, frames=("stack", death.stack))
    ending += f" in {os.path.basename(site.library) or 'code made at run time'}"
    details.update(site._asdict())
    lines = [("in", site.function)] if site.function else []
    if death.number == signal.SIGILL:
        ending += f", at `{site.instruction or site.code}`"
        fix = "the code stops itself on purpose there, as on a failed assertion: use a debugger"
        if site.features:
            level = f" ({site.level})" if site.level else ""
            ending += f", which needs {' and '.join(site.features)}{level}"
        if not site.instruction.startswith("ud"):
            fix = "rebuild that library for an older CPU, or use a CPU that has the instruction"
    return Account(ending, Manual(fix), details, site.library, tuple(lines), ("stack", death.stack))


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _excerpt(label: str, text: str) -> Iterator[tuple[str, str]]:
    """The lines nearest the failure: a stack begins with them, and the others end with them."""
    lines, most = text.strip("\n").splitlines(), _LINES_SHOWN[label]
    if len(lines) > most:
        more = f"({len(lines) - most:,} more lines in --format json)"
        lines = [*lines[:most], more] if label == "stack" else [more, *lines[-most:]]
    for index, line in enumerate(lines):
        yield ("" if index else label, _clipped(line.expandtabs()))


def _clipped(text: str) -> str:
    line = text.strip("\n").partition("\n")[0]
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "…"
