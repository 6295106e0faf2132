"""The edge at which the target's paths become paths that a user of this machine can open."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import LOCAL
from gpuprobe.model.finding import Finding, Outcome
from gpuprobe.model.renaming import with_texts
from gpuprobe.resolve.builds import Opened

if TYPE_CHECKING:
    from gpuprobe.fixes.actions import Action
    from gpuprobe.model.inquiry import SymbolStory, TreeNode

# Folders that the target's loader searches, which mean nothing on this machine.
_TARGETS_OWN = (
    "searched",
    "folder",
    "value",
    "target",
    "before",
    "after",
    "provides",
    "source",
    "rest",
)


def for_user(result: Diagnostic | Outcome, opened: Opened) -> Diagnostic | Outcome:
    """Fields are mapped before a command is quoted. Under a sysroot, prose keeps its paths."""
    if isinstance(result, Diagnostic):
        mapped = result._replace(problem=None, replaces=())
        if opened.is_elsewhere:
            fs = opened.caches.fs
            fixes = [_action(fs, each) for each in result.fixes]
            mapped = mapped._replace(**_fields(fs, result), fixes=fixes)
        parts = [cast(Diagnostic, for_user(each, opened)) for each in result.replaces]
        return opened.rename(mapped)._replace(problem=result.problem, replaces=parts)
    if isinstance(result, Finding) and opened.is_elsewhere:
        result = replace(result, **_fields(opened.caches.fs, result))
    return opened.rename(result)


def tree_for_user(node: TreeNode, opened: Opened) -> TreeNode:
    """The folders that were searched stay the target's."""
    path = node.path and opened.rename(_named(opened.caches.fs, node.path))
    needs = tuple(tree_for_user(each, opened) for each in node.needs)
    return replace(node, path=path, needs=needs, searched=opened.rename(node.searched))


def stories_for_user(
    stories: tuple[SymbolStory, ...], builds: list[Opened]
) -> tuple[SymbolStory, ...]:
    def named(text: str) -> str:
        holders = (each for each in builds if text.startswith("/") and each.caches.fs.lexists(text))
        return next((each.rename(each.caches.fs.on_disk(text)) for each in holders), text)

    return with_texts(stories, named)


def _fields(fs: FileSystem, result: Diagnostic | Finding) -> dict[str, Any]:
    details = _files_in(result.details, lambda path: fs.lexists(path) and fs.on_disk(path))
    if "files" in details:
        details["files"] = type(details["files"])(_named(fs, f) for f in result.details["files"])
    return {"file": _named(fs, result.file), "details": details}


def _named(fs: FileSystem, path: str) -> str:
    return fs.on_disk(path) if path.startswith("/") else path


def _action(fs: FileSystem, action: Action) -> Action:
    """This machine would follow an absolute link out of the sysroot, so a command avoids it."""

    def operand(path: str) -> str | None:
        if not fs.is_dir(path.rpartition("/")[0] or "/") or (" " in path and not fs.lexists(path)):
            return None
        named, real = fs.on_disk(path), fs.on_disk(fs.real(path))
        return named if LOCAL.real(named) == real else real

    return replace(action, **_files_in(vars(action), operand))


def _files_in(value: Any, change: Any) -> Any:
    """A copy with each absolute path changed, where `change` has another name for it."""
    if type(value) is str:
        return (value.startswith("/") and change(value)) or value
    if isinstance(value, Mapping):
        return {k: v if k in _TARGETS_OWN else _files_in(v, change) for k, v in value.items()}
    return (
        type(value)(_files_in(v, change) for v in value) if type(value) in (list, tuple) else value
    )
