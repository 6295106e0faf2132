"""What is said of an image as a whole: its start, its layers, and its base system."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Iterator

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import Action, Manual, RunCommand
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.layers import LayerFS
from gpuprobe.images.platforms import Platform
from gpuprobe.inventory.contents import Contents
from gpuprobe.inventory.start import Absent, Start
from gpuprobe.model.finding import NotChecked, Outcome, Rule, Severity
from gpuprobe.model.image import Image
from gpuprobe.model.options import Options
from gpuprobe.model.phrases import some

_LONGEST_LINE = 120
# Their verdict turns on which file the loader finds.
_OF_THE_PATH = (
    Rule.MISSING_LIBRARY,
    Rule.MISSING_VERSION,
    Rule.UNDEFINED_SYMBOL,
    Rule.STUB_DRIVER,
    Rule.DRIVER_UNREACHABLE,
)


def judge_start(contents: Contents, options: Options) -> Iterator[Diagnostic | NotChecked]:
    start = contents.start
    if start.absent and not options.imports:
        yield _absent(start.absent)
    for name, sets_path in start.unfollowed:
        does = "sets the library path" if sets_path else "runs other scripts"
        why = f"it {does}, and is not followed; give what it sets as --env"
        yield NotChecked(f"the entry point's {name}" if name[0] == "/" else name, why)
    if not contents.judged and not start.absent:
        why = "it has no Python on its PATH and names no program; give a path, with --sysroot"
        yield NotChecked("what the image is for, beyond its base system", why)
    if sites := contents.unused_sites:
        why = "no Python on the PATH, and no environment, imports from there; try --python"
        yield NotChecked(some(sites, 2), why)


def _absent(absent: Absent) -> Diagnostic:
    name, script = absent.name, absent.script
    fix: Action = Manual("install it, or change ENTRYPOINT and CMD")
    state = "the image has no such file" if "/" in name else "it is in no folder of the PATH"
    if absent.not_executable:
        state, fix = "it is not executable", RunCommand(("chmod", "+x", name), mends=True)
    elif script and name.endswith("\r"):
        state = "the script has Windows line endings"
        fix = RunCommand(("sed", "-i", r"s/\r$//", script), mends=True)
    elif script:
        fix = Manual(f"install it, or change the first line of {script}")
    shown, starter = name.removesuffix("\r"), script or "the entry point"
    return Diagnostic(
        Rule.BAD_ELF if absent.not_executable else Rule.MISSING_LIBRARY,
        Severity.ERROR,
        script or (name if name.startswith("/") else ""),
        os.path.basename(shown),
        f"the container does not start: {starter} needs {shown}, but {state}",
        [fix],
        evidence=(("start", f"{starter} needs {shown}"), ("but", state)),
        problem=absent,
    )


def in_background(diagnostic: Diagnostic) -> Diagnostic:
    """A fault of the base system, which no judged build meets."""
    line = ("note", "neither the image's Python nor its entry point is known to load it")
    return _with_line(diagnostic, line)._replace(
        severity=Severity.NOTE, undecided=(), undoubted=None
    )


def doubted(diagnostic: Diagnostic, start: Start, options: Options) -> Diagnostic:
    """An error is not proved where a script may lead the loader to another file."""
    scripts = [each.name for each in start.unfollowed if each.sets_path]
    told = options.library_path is not None or any(e.startswith("LD_") for e in options.env)
    proved = diagnostic.rule not in _OF_THE_PATH or isinstance(diagnostic.problem, Absent)
    if told or proved or not scripts or diagnostic.severity is not Severity.ERROR:
        return diagnostic
    settle = shlex.join(["--env", "LD_LIBRARY_PATH=DIRS"])
    line = ("unsure", f"{scripts[0]} sets the library path first; {settle} settles it")
    return _with_line(diagnostic, line)._replace(severity=Severity.WARNING)


def of_whole_image(foreign: Diagnostic, image: Image, machine: str | None) -> Diagnostic:
    """Where the image says that it is for another architecture, no one file is to be mended."""
    if not (image.platform and machine):
        return foreign
    own, wanted = image.platform, Platform.parse(machine)
    if own.split("/")[1] == wanted.architecture:
        return foreign
    words = f"build the image with --platform {wanted}; to check it for another machine, give"
    return foreign._replace(fixes=[Manual(f"{words} --platform {own} or --host")])


def with_layer(diagnostic: Diagnostic, image: Image, fs: FileSystem) -> Diagnostic:
    """Names the layer that wrote the file at fault, and one that removed what it misses."""
    if not (isinstance(fs, LayerFS) and image.layers):
        return diagnostic

    def described(number: int) -> str:
        line = image.layers[number - 1].instruction
        line = line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."
        return f"{number} of {len(image.layers)}{line and f': {line}'}"

    if number := fs.layer_of(diagnostic.file):
        details = {**diagnostic.details, "layer": image.layers[number - 1]._asdict()}
        diagnostic = _with_line(diagnostic, ("layer", described(number)))._replace(details=details)
    if diagnostic.rule is Rule.MISSING_LIBRARY and (gone := fs.removed_by(diagnostic.subject)):
        line = ("removed", f"{gone[0]}, by layer {described(gone[1])}")
        diagnostic = _with_line(diagnostic, line)
    return diagnostic


def once_each(results: Iterable[Diagnostic | Outcome]) -> list[Diagnostic | Outcome]:
    """Builds that share a file share its fault, which is told at its gravest."""
    results = list(results)
    gravest: dict[tuple[str, ...], Severity] = {}
    diagnostics = [each for each in results if isinstance(each, Diagnostic)]
    for each in sorted(diagnostics, key=lambda each: each.severity.rank):
        gravest.setdefault((each.rule, each.file, each.subject), each.severity)
    kept: list[Diagnostic | Outcome] = []
    for result in results:
        if not isinstance(result, Diagnostic):
            kept.append(result)
        elif gravest.get(key := (result.rule, result.file, result.subject)) is result.severity:
            del gravest[key]
            kept.append(result)
    return kept


def _with_line(diagnostic: Diagnostic, line: tuple[str, str]) -> Diagnostic:
    evidence = diagnostic.evidence or (("cause", diagnostic.message),)
    return diagnostic._replace(evidence=(*evidence, line))
