"""The edge at which the findings of an image's builds become those of the image."""

from __future__ import annotations

from collections.abc import Iterator

from gpuprobe.api.runtimes import judge_variables
from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.facts import by_cause
from gpuprobe.checks.images import doubted, in_background, judge_start, of_whole_image, with_layer
from gpuprobe.checks.images import once_each as once_each
from gpuprobe.checks.loading import diagnose
from gpuprobe.fixes.dockerfile import as_lines
from gpuprobe.fs.layers import LayerFS
from gpuprobe.model.finding import NotChecked, Rule
from gpuprobe.resolve.builds import Opened
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.target import Target

# The other rules weigh files against each other, as parts of one build.
_OF_ONE_FILE = (
    Rule.MISSING_LIBRARY,
    Rule.MISSING_VERSION,
    Rule.UNDEFINED_SYMBOL,
    Rule.BAD_ELF,
    Rule.WRONG_ARCHITECTURE,
    Rule.PYTHON_ABI,
)


def judge_image(opened: Opened, target: Target) -> Iterator[Diagnostic | NotChecked]:
    """What holds for the whole image, and for none of its builds."""
    if opened.contents:
        yield from judge_start(opened.contents, target.options)
    yield from judge_variables(target)
    yield from target.image.gaps if target.image else ()


def judge_background(resolution: Resolution) -> Iterator[Diagnostic]:
    """Only whether its files load. A library may leave symbols to the program that opens it."""
    programs = {each.path for each in resolution.entries if each.before is None}
    for problem in by_cause(resolution, diagnose(resolution)):
        found = problem.diagnostic(False)
        used = not programs.isdisjoint(found.details.get("files", (found.file,)))
        if found.rule in _OF_ONE_FILE and (used or found.rule is not Rule.UNDEFINED_SYMBOL):
            yield in_background(found)


def in_image_terms(diagnostic: Diagnostic, opened: Opened, target: Target) -> Diagnostic:
    """With its layer, and with Dockerfile lines for its fixes, unless the image is a folder."""
    image, root = target.image, target.caches.root
    assert image
    if opened.contents:
        diagnostic = doubted(diagnostic, opened.contents.start, target.options)
    if diagnostic.rule is Rule.WRONG_ARCHITECTURE and opened.contents:
        diagnostic = of_whole_image(diagnostic, image, target.host.machine)
    if not isinstance(root, LayerFS):
        return diagnostic
    fixes = as_lines(
        diagnostic.fixes,
        target.host.environment,
        target.caches.mounts,
        as_root=image.user.partition(":")[0] in ("", "0", "root"),
    )
    return with_layer(diagnostic, image, root)._replace(fixes=fixes)
