"""Models of the library calls that load native code or import. A new idiom is a row in a table."""

from __future__ import annotations

from gpuprobe import tables
from gpuprobe.pyimport import calls, imports, native, standard
from gpuprobe.pyimport.budget import THOROUGH
from gpuprobe.pyimport.calls import Call
from gpuprobe.pyimport.context import Context
from gpuprobe.pyimport.effects import RTLD_GLOBAL, RTLD_NOW
from gpuprobe.pyimport.operators import items_of
from gpuprobe.pyimport.raising import Kind
from gpuprobe.pyimport.standard import Model
from gpuprobe.pyimport.values import (
    UNKNOWN,
    External,
    Function,
    Items,
    Module,
    Partial,
    Unknown,
    Value,
    is_external,
    joined,
    made_from,
    words_of,
)

_NEVER_RAISE = (
    *("builtins.", "functools.", "importlib.util.find_spec", "logging.", "os.path."),
    *("pathlib.", "typing.", "warnings."),
)


def last_name(callee: Value) -> str:
    return callee.name.rpartition(".")[2] if type(callee) is External else ""


def apply(at: Context, call: Call) -> Value:
    """Call anything: by its model if it has one, or else by following its source."""
    if isinstance(wrapper := call.callee, Partial):
        arguments, named = [*wrapper.arguments, *call.arguments], wrapper.named | call.named
        call = Call(wrapper.callee, arguments, named, last_name(wrapper.callee))
    callee = call.callee
    if model := _BY_LAST_NAME.get(call.name):
        return model(at, call)
    if model := _BY_LAST_NAME_UNLESS_OWN.get(call.name):
        own = type(callee) is Function and callee.frame.module.top == at.frame.module.top
        return calls.follow(at, call) if own else model(at, call)
    return _apply_unmatched(at, call)


def _apply_unmatched(at: Context, call: Call) -> Value:
    if not isinstance(call.callee, External):
        return calls.follow(at, call)
    name = call.callee.name
    model = _BY_FULL_NAME.get(name)
    result = model(at, call) if model else made_from(call.given)
    if type(result) is Unknown and not name.startswith(_NEVER_RAISE):
        at.may_raise()
        if name.startswith("subprocess."):
            at.may_raise(Kind.OPEN)
    return result


def _ctypes_library(at: Context, call: Call) -> Value:
    mode = 0 if call.name == "LoadLibrary" else call.argument(1, 0)
    native.open_library(at, call.argument(0), mode)
    return UNKNOWN


def _loading_helper(at: Context, call: Call) -> Value:
    name = call.argument(0)
    # C's own `dlopen` has flags, and raises nothing.
    cffi = call.name == "dlopen" and len(call.given) == 1
    exact = type(name) is str and ("/" in name or (cffi and ".so" in name))
    mode = next((each for each in call.given if type(each) is int), 0)
    native.open_library(at, name if exact else made_from([name]), mode)
    return UNKNOWN


def _wheel_library(at: Context, call: Call) -> Value:
    """The library is loaded globally, after those that it needs from the same wheels."""
    state, wheels = at.state, tables.table("pyimport/wheels.toml")[call.name]
    prefix, suffix = wheels["file"].split("{}")

    def find(stem: Value) -> list[str]:
        words, package = words_of(joined((prefix, stem, suffix))), wheels["package"]
        return [
            p for site in state.sites for p in state.effects.libraries(words, site, package)[:1]
        ]

    for path in find(call.argument(0)):
        needed = state.effects.dlopen(state.trace.process, path, False, RTLD_GLOBAL).needed
        stems = (each.removeprefix(prefix).partition(".so")[0] for each in needed)
        for each in (*(found for stem in stems for found in find(stem)), path):
            native.load_any(at, [each], False, RTLD_GLOBAL, guess=True)
    return UNKNOWN


def _find_library(at: Context, call: Call) -> Value:
    name, state = call.argument(0), at.state
    stem = name if type(call.callee) is External and type(name) is str else ""
    plain = stem.replace("-", "_").isidentifier()
    if plain and state.effects.lacks_library(state.trace.process, stem):
        return None
    result = _apply_unmatched(at, call)
    from_ctypes = is_external(call.callee, "ctypes.util.find_library")
    return made_from([joined(("lib", name, ".so*"))]) if from_ctypes else result


def _set_dlopen_flags(at: Context, call: Call) -> Value:
    flags = given if type(given := call.argument(0)) is int else RTLD_NOW
    # In doubt, binding is immediate and the scope is global.
    at.state.flags = flags if at.sure else RTLD_NOW | (flags | at.state.flags) & RTLD_GLOBAL
    return UNKNOWN


def _import_file(at: Context, call: Call) -> Value:
    if len(call.given) < 2:
        return _apply_unmatched(at, call)
    native.import_extension(at, words_of(call.argument(1)))
    return UNKNOWN


def _import_module(at: Context, call: Call) -> Value:
    name, rest, caller = call.argument(0), call.given[1:], at.frame.module
    if type(name) is str:
        name = imports.absolute(name, next((e for e in rest if type(e) is str), caller.package))
        found = imports.import_name(at, name) if name != caller.name else None
        for names in rest:
            imports.import_listed(at, found or caller, names)
        if type(found) is Module or name.partition(".")[0] in imports.STANDARD:
            return found
    # OpenCV puts its own folder on the path and imports its own name again.
    native.import_extension(at, [word.rpartition(".")[2] for word in words_of(name)])
    return UNKNOWN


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
    spec, places = Module("<spec>"), Items(file.folders) if file.folders else None
    state.heap.create(spec, {"origin": file.path or None, "submodule_search_locations": places})
    return spec


def _map(at: Context, call: Call) -> Value:
    if len(call.arguments) == 2 and at.frame.module.loads:
        function, items = call.arguments
        for item in items_of(items).values[: THOROUGH.loop_rounds]:
            at.perhaps(apply, Call(function, [item], {}, last_name(function)))
    return made_from(call.given)


# These match on any receiver, since what `ctypes` or `torch.ops` stands for is often lost.
_BY_LAST_NAME: dict[str, Model] = {
    "getdlopenflags": lambda at, _: at.state.flags,
    "setdlopenflags": _set_dlopen_flags,
    "find_library": _find_library,
    "load_nvidia_dynamic_lib": _wheel_library,
    "spec_from_file_location": _import_file,
    "ExtensionFileLoader": _import_file,
    "load_dynamic": _import_file,
}
# A function of the caller's own package with such a name is followed instead.
_BY_LAST_NAME_UNLESS_OWN: dict[str, Model] = {
    "CDLL": _ctypes_library,
    "PyDLL": _ctypes_library,
    "LoadLibrary": _ctypes_library,
    "load_library": _loading_helper,  # torch.ops, numpy.ctypeslib
    "load_op_library": _loading_helper,  # TensorFlow
    "dlopen": _loading_helper,  # cffi
    "import_module": _import_module,
    "__import__": _import_module,
}
_BY_FULL_NAME: dict[str, Model] = standard.MODELS | {
    "importlib.util.find_spec": _find_spec,
    "builtins.map": _map,
}
SUBSCRIPTS: dict[str, Model] = {
    "ctypes.cdll": _ctypes_library,
    "ctypes.pydll": _ctypes_library,
    "os.environ": standard.environment_item,
}
