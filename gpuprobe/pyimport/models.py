"""Models of the library calls that load native code or import. A new idiom is a row in a table."""

from __future__ import annotations

from gpuprobe import tables
from gpuprobe.model.importance import Unseen
from gpuprobe.pyimport import calls, imports, locations, native, specs, standard
from gpuprobe.pyimport.budget import THOROUGH
from gpuprobe.pyimport.calls import Call
from gpuprobe.pyimport.context import Context
from gpuprobe.pyimport.effects import RTLD_GLOBAL, RTLD_NOW
from gpuprobe.pyimport.finder import absolute
from gpuprobe.pyimport.operators import items_of
from gpuprobe.pyimport.raising import Kind
from gpuprobe.pyimport.standard import Model
from gpuprobe.pyimport.values import (
    OBJECT,
    UNKNOWN,
    External,
    Function,
    Instance,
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
# These call nothing that they are given.
_INERT = (
    *("builtins.callable", "builtins.hasattr", "builtins.id", "builtins.issubclass"),
    *("builtins.print", "builtins.repr", "builtins.type", "builtins.property", "builtins.dict"),
    *("builtins.staticmethod", "builtins.classmethod", "builtins.zip", "builtins.enumerate"),
    *("atexit.", "functools.wraps", "functools.update_wrapper", "functools.lru_cache"),
    *("functools.cache", "inspect.", "logging.", "os.register_at_fork", "typing.", "warnings."),
)
_PATHFINDER = "load_nvidia_dynamic_lib"
_BACKPORTS = {
    "importlib_resources": "importlib.resources",
    "importlib_metadata": "importlib.metadata",
}


def last_name(callee: Value) -> str:
    return callee.name.rpartition(".")[2] if type(callee) is External else ""


def apply(at: Context, call: Call) -> Value:
    """Call anything: by its model if it has one, or else by following its source."""
    if isinstance(wrapper := call.callee, Partial):
        arguments, named = [*wrapper.arguments, *call.arguments], wrapper.named | call.named
        call = Call(wrapper.callee, arguments, named, last_name(wrapper.callee))
    callee = call.callee
    if type(callee) is Function and callee.node.name == _PATHFINDER:
        call = call._replace(name=_PATHFINDER)
    if model := _BY_LAST_NAME.get(call.name):
        return model(at, call)
    if model := _BY_LAST_NAME_UNLESS_OWN.get(call.name):
        own = type(callee) is Function and callee.frame.module.top == at.frame.module.top
        # Without a name to open, it is a package's way to load its own libraries, as in RAPIDS.
        unnamed = type(callee) is Function and not any(map(words_of, call.given))
        return (
            calls.follow(at, call) if own or (unnamed and not call.arguments) else model(at, call)
        )
    if type(callee) is Function and (standard_name := _BACKPORTS.get(callee.frame.module.top)):
        return _BY_FULL_NAME.get(f"{standard_name}.{callee.node.name}", calls.follow)(at, call)
    return _apply_unmatched(at, call)


def _apply_unmatched(at: Context, call: Call) -> Value:
    if not isinstance(call.callee, External):
        return calls.follow(at, call)
    name = call.callee.name
    model = _BY_FULL_NAME.get(name)
    if model:
        result = model(at, call)
        if "key" in call.named:  # Of `sorted`.
            calls.let_go(at, [call.named["key"]])
    else:
        result = made_from(call.given) if name.startswith(_INERT) else calls.let_go(at, call.given)
        if name.startswith(("ctypes.cdll.", "ctypes.pydll.", "importlib._bootstrap")):
            at.lapse(Unseen.CODE, "loads code in a way that gpuprobe does not follow")
    if type(result) is Unknown and not name.startswith(_NEVER_RAISE):
        at.may_raise()
        if name.startswith("subprocess."):
            at.may_raise(Kind.OPEN)
    return result


def _ctypes_library(at: Context, call: Call) -> Value:
    if call.arguments and type(call.arguments[0]) is Instance:  # CDLL.__init__(self, name)
        call = call._replace(arguments=call.arguments[1:])
    mode = 0 if call.name == "LoadLibrary" else call.parameter(1, "mode", 0)
    native.open_library(at, call.parameter(0, "name"), mode)
    return OBJECT


def _loading_helper(at: Context, call: Call) -> Value:
    name = call.argument(0)
    # C's own `dlopen` has flags, and raises nothing.
    cffi = call.name == "dlopen" and len(call.given) == 1
    if cffi and type(name) is str and name.isidentifier():  # It asks `find_library`.
        name = _library_of_stem(at, name) or f"lib{name}.so"
    exact = name is None or (type(name) is str and ("/" in name or (cffi and ".so" in name)))
    mode = next((each for each in call.given if type(each) is int), 0)
    attempts = len(at.state.trace.attempts)
    native.open_library(at, name if exact else made_from([name]), mode)
    helper = type(call.callee) is Function and call.name != "dlopen" and type(name) is str
    if helper and attempts == len(at.state.trace.attempts):
        return at.perhaps_value(calls.follow, call)
    return OBJECT if cffi else UNKNOWN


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
    if not is_external(call.callee, "ctypes.util.find_library"):
        return _apply_unmatched(at, call)
    found = _library_of_stem(at, stem := call.argument(0))
    if found is None and at.sure and type(stem) is str:
        at.execution.unfound.append(stem)
    return found


def _library_of_stem(at: Context, stem: Value) -> Value:
    """None where the host surely has none."""
    plain = type(stem) is str and stem.replace("-", "_").isidentifier()
    if plain and at.state.effects.lacks_library(at.state.trace.process, str(stem)):
        return None
    return made_from([joined(("lib", stem, ".so*"))])


def _set_dlopen_flags(at: Context, call: Call) -> Value:
    flags = given if type(given := call.argument(0)) is int else RTLD_NOW
    if type(given) is not int:
        at.lapse(Unseen.OPEN, "sets flags for dlopen that gpuprobe cannot work out")
    # In doubt, binding is immediate and the scope is global.
    at.state.flags = flags if at.sure else RTLD_NOW | (flags | at.state.flags) & RTLD_GLOBAL
    return UNKNOWN


def _import_module(at: Context, call: Call) -> Value:
    name, caller = call.parameter(0, "name"), at.frame.module
    rest = [*call.arguments[1:], *(value for key, value in call.named.items() if key != "name")]
    if call.name == "__import__" and type(name) is str:
        level = call.parameter(4, "level", 0)
        name = "." * min(level, 32) + name if type(level) is int else name
    if type(name) is str:
        name = absolute(name, next((e for e in rest if type(e) is str), caller.package))
        found = imports.import_name(at, name) if name != caller.name else None
        for names in rest:
            imports.import_listed(at, found or caller, names)
        if type(found) is Module or name.partition(".")[0] in imports.STANDARD:
            return found
    # OpenCV puts its own folder on the path and imports its own name again.
    words = words_of(name)
    if type(name) is not str:
        at.lapse(Unseen.IMPORT, "imports a module whose name gpuprobe cannot work out", words)
    native.import_extension(at, [word.rpartition(".")[2] for word in words])
    return UNKNOWN


def _map(at: Context, call: Call) -> Value:
    if len(call.arguments) == 2 and at.frame.module.loads:
        function, items = call.arguments
        for item in items_of(items).values[: THOROUGH.loop_rounds]:
            at.perhaps(apply, Call(function, [item], {}, last_name(function)))
        return made_from(call.given[1:])
    return calls.let_go(at, call.given)


# These match on any receiver, since what `ctypes` or `torch.ops` stands for is often lost.
_BY_LAST_NAME: dict[str, Model] = {
    "getdlopenflags": lambda at, _: at.state.flags,
    "setdlopenflags": _set_dlopen_flags,
    "find_library": _find_library,
    _PATHFINDER: _wheel_library,
    "spec_from_file_location": specs.from_file,
    "ExtensionFileLoader": specs.from_file,
    "load_dynamic": specs.load,
    "resource_filename": locations.resource,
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
_BY_FULL_NAME: dict[str, Model] = {
    **standard.MODELS,
    **locations.MODELS,
    **specs.MODELS,
    "ctypes.CDLL.__init__": _ctypes_library,
    "builtins.map": _map,
}
SUBSCRIPTS: dict[str, Model] = {
    "ctypes.cdll": _ctypes_library,
    "ctypes.pydll": _ctypes_library,
    "os.environ": standard.environment_item,
}
