"""Models of `importlib`'s specs and loaders, which import a file under any name."""

from __future__ import annotations

from gpuprobe.model.importance import Unseen
from gpuprobe.pyimport import imports, native
from gpuprobe.pyimport.calls import Call
from gpuprobe.pyimport.context import Context
from gpuprobe.pyimport.finder import ModuleFile
from gpuprobe.pyimport.standard import Model
from gpuprobe.pyimport.values import (
    UNKNOWN,
    External,
    Items,
    Module,
    Names,
    Partial,
    Value,
    made_from,
    record,
    words_of,
)

_UNKNOWN_FILE = "imports a file that gpuprobe cannot work out"


def _spec(at: Context, name: Value, path: Value, **more: Value) -> Module:
    """It stands for its own loader too."""
    steps: Names = {
        step: Partial(External(f"importlib.abc.Loader.{step}"), [name, path], {})
        for step in ("create_module", "exec_module", "load_module")
    }
    spec = record(at.state.heap, name=name, origin=path, path=path, **steps, **more)
    at.state.heap.names(spec)["loader"] = spec
    return spec


def _name_and_file(at: Context, spec: Value) -> list[Value]:
    names = at.state.heap.names(spec) if type(spec) is Module else {}
    return [names.get("name", UNKNOWN), names.get("origin", made_from([spec]))]


def from_file(at: Context, call: Call) -> Value:
    path = call.parameter(1, "location", call.named.get("path", UNKNOWN))
    return _spec(at, call.parameter(0, "name", call.named.get("fullname", UNKNOWN)), path)


def _from_loader(at: Context, call: Call) -> Value:
    return _spec(at, call.parameter(0, "name"), _name_and_file(at, call.parameter(1, "loader"))[1])


def _find_spec(at: Context, call: Call) -> Value:
    name, state = call.argument(0), at.state
    if type(name) is not str or len(call.arguments) != 1:
        at.may_raise()
        return made_from(call.given)
    package, _, part = name.rpartition(".")
    if name.partition(".")[0] in imports.STANDARD or not all(
        map(str.isidentifier, name.split("."))
    ):
        return UNKNOWN
    parent = imports.import_name(at, package) if package else None
    folders = parent.folders if type(parent) is Module else () if package else state.sites
    file = state.effects.finder.find(part, folders, state.trace.noted)
    if file is None or not state.effects.finder.is_visible(file):
        return UNKNOWN  # An import hook may know it.
    places = Items(file.folders) if file.folders else None
    return _spec(at, name, file.path or None, submodule_search_locations=places)


def _create(at: Context, name: Value, path: Value) -> None:
    """An extension module is opened as it is created."""
    name = name if type(name) is str else ""
    if path is None or (type(path) is str and ".so" not in path.rpartition("/")[2]):
        return
    if type(path) is str and path.startswith("/") and "\0" not in path:
        native.load_any(at, [path], True, at.state.flags, name=name)
    elif not native.import_extension(at, words_of(path), name):
        at.lapse(Unseen.CODE, _UNKNOWN_FILE)


def _execute(at: Context, name: Value, path: Value) -> None:
    if type(path) is str and ".so" not in path.rpartition("/")[2]:
        if (
            path.endswith(".py")
            and at.state.owns(path)
            and at.state.effects.finder.fs.is_file(path)
        ):
            folder, _, file = path.rpartition("/")
            found = ModuleFile(path, (folder,) if file == "__init__.py" else ())
            # The module may be made lazy, or be given what it needs by hand.
            at.perhaps(imports.import_file, name if type(name) is str else file[:-3], found)
        else:
            at.lapse(Unseen.CODE, _UNKNOWN_FILE)


def _module_from_spec(at: Context, call: Call) -> Value:
    _create(at, *_name_and_file(at, call.argument(0)))
    return UNKNOWN


def _create_module(at: Context, call: Call) -> Value:
    _create(at, *call.arguments[:2])
    return UNKNOWN


def _exec_module(at: Context, call: Call) -> Value:
    _execute(at, *call.arguments[:2])
    return UNKNOWN


def load(at: Context, call: Call) -> Value:
    _create(at, call.argument(0), call.argument(1))
    _execute(at, call.argument(0), call.argument(1))
    return UNKNOWN


MODELS: dict[str, Model] = {
    "importlib.util.find_spec": _find_spec,
    "importlib.util.spec_from_loader": _from_loader,
    "importlib.machinery.ModuleSpec": _from_loader,
    "importlib.machinery.SourceFileLoader": from_file,
    "importlib.util.module_from_spec": _module_from_spec,
    "importlib.abc.Loader.create_module": _create_module,
    "importlib.abc.Loader.exec_module": _exec_module,
    "importlib.abc.Loader.load_module": load,
    "imp.load_source": load,
}
