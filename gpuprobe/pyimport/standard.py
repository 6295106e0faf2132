"""The standard library, as far as packages ask it which platform this is and where files are."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Callable
from itertools import groupby, islice

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.importance import Unseen
from gpuprobe.pyimport import calls
from gpuprobe.pyimport.calls import Call
from gpuprobe.pyimport.context import Context
from gpuprobe.pyimport.effects import RTLD_GLOBAL, RTLD_LAZY, RTLD_NOW
from gpuprobe.pyimport.operators import items_of, join_path, message
from gpuprobe.pyimport.outline import OPENERS
from gpuprobe.pyimport.raising import Kind, Thrown, caught_by_name
from gpuprobe.pyimport.state import State
from gpuprobe.pyimport.values import (
    LOADER,
    MOST_ITEMS,
    SUCCESSOR,
    UNKNOWN,
    Class,
    External,
    Function,
    Instance,
    Items,
    Module,
    Names,
    Partial,
    Unknown,
    Value,
    is_external,
    made_from,
    may_load,
    truth,
)

Model = Callable[[Context, Call], Value]
"""Stands for a library's function: has its effects, and returns its result."""

# <bits/dlfcn.h>
DLOPEN_FLAGS = {"RTLD_LAZY": RTLD_LAZY, "RTLD_NOW": RTLD_NOW, "RTLD_GLOBAL": RTLD_GLOBAL}
DLOPEN_FLAGS |= {"RTLD_LOCAL": 0, "RTLD_NOLOAD": 4, "RTLD_DEEPBIND": 8, "RTLD_NODELETE": 0x1000}
_CONSTANTS: Names = {
    "sys.platform": "linux",
    "sys.implementation.name": "cpython",
    "os.name": "posix",
    "os.sep": "/",
    "os.path.sep": "/",
    "os.pardir": "..",
    "os.path.pardir": "..",
    "os.pathsep": ":",
    "typing.TYPE_CHECKING": False,
}
_HAS_ATTRIBUTE = {
    **dict.fromkeys(("getdlopenflags", "setdlopenflags", *DLOPEN_FLAGS), True),
    **dict.fromkeys(("add_dll_directory", "getwindowsversion", "frozen", "_MEIPASS"), False),
}
_CTYPES_ON_WINDOWS = frozenset({"OleDLL", "WinDLL", "oledll", "windll"})
PATH_METHODS = {"absolute", "as_posix", "exists", "glob", "is_dir", "is_file", "iterdir"}
PATH_METHODS |= {"is_absolute", "joinpath", "resolve", "with_name"}
_NORMALISING = frozenset({"abspath", "absolute", "as_posix", "normpath", "realpath", "resolve"})
_MOST_PATH_PARTS = 64
SUPER = Unknown(truth=True)
"""What `super()` returns."""


def attribute(at: Context, owner: External, name: str) -> Value:
    if owner.name == "ctypes" and name in _CTYPES_ON_WINDOWS and at.guard_of(Kind.VAGUE):
        raise Thrown(Kind.VAGUE)
    dotted, version = f"{owner.name}.{name}", at.state.startup.version
    if dotted == "sys.version_info" and version:
        return (*version, 99)
    if dotted in _CONSTANTS:
        return _CONSTANTS[dotted]
    if dotted in ("sys.prefix", "sys.exec_prefix") and at.state.startup.prefix:
        return at.state.startup.prefix
    if dotted in ("sys.base_prefix", "sys.base_exec_prefix") and at.state.startup.base_prefix:
        return at.state.startup.base_prefix
    if dotted == "importlib.machinery.EXTENSION_SUFFIXES" and version:
        return Items(at.state.effects.finder.suffixes)
    if dotted in ("sys.meta_path", "sys.path_hooks"):
        at.state.hook = at.place
    return at.state.path if dotted == "sys.path" else External(dotted)


def path_attribute(path: str, name: str) -> Value:
    """Of a `pathlib.Path` or an `os.DirEntry`."""
    if name == "parents":
        ups = range(1, min(path.count("/"), _MOST_PATH_PARTS))
        return tuple(path.rsplit("/", up)[0] for up in ups)
    known = {"parent": os.path.dirname(path), "name": os.path.basename(path), "path": path}
    known["stem"], known["suffix"] = os.path.splitext(known["name"])
    return known.get(name, made_from([path]))


def path_method(state: State, path: str, name: str, arguments: list[Value]) -> Value:
    """Of a `pathlib.Path`, or the function of that name in `os.path`."""
    if name in ("is_absolute", "isabs"):
        return path.startswith("/")
    if name in _NORMALISING:
        return os.path.normpath(path)
    if name in ("joinpath", "with_name"):
        return join_path([path if name == "joinpath" else os.path.dirname(path), *arguments])
    pattern = join_path([path, *arguments[:1]]) if name == "glob" else path
    if type(pattern) is str and _is_readable(state, pattern):
        fs = state.effects.finder.fs
        tests = {"exists": fs.exists, "isfile": fs.is_file, "isdir": fs.is_dir}
        if test := tests.get(name.replace("_", "")):
            state.probed.add(os.path.normpath(path))
            return test(path)
        if name == "walk":
            return _walk(fs, path)
        if name in ("glob", "iterdir", "scandir", "listdir") and "**" not in pattern:
            state.probed.update([pattern] if name == "glob" else ())
            found = _glob(fs, pattern if name == "glob" else f"{path}/*")
            return Items(map(os.path.basename, found) if name == "listdir" else found)
    return made_from([pattern, *arguments])


def _is_readable(state: State, path: str) -> bool:
    folders = tuple(folder.rstrip("/") + "/" for folder in state.startup.readable)
    return "\0" not in path and f"{os.path.normpath(path)}/".startswith(folders)


def _walk(fs: FileSystem, top: str) -> Items:
    """Only as far as libraries go, so that nothing is decided by it."""
    found = []
    for folder, files in islice(groupby(fs.files_under(top), os.path.dirname), MOST_ITEMS):
        if libraries := [name for name in map(os.path.basename, files) if ".so" in name]:
            found.append((folder, UNKNOWN, Items(libraries, exact=False)))
    return Items(found, exact=False)


def _glob(fs: FileSystem, pattern: str) -> list[str]:
    found = [""]
    for part in pattern.strip("/").split("/")[:_MOST_PATH_PARTS]:
        if any(mark in part for mark in "*?["):
            listed = ((folder, fs.names(folder or "/")) for folder in found)
            found = [f"{at}/{name}" for at, names in listed for name in fnmatch.filter(names, part)]
        else:
            found = [f"{at}/{part}" for at in found]
        del found[MOST_ITEMS:]
    return [path for path in found if fs.lexists(path)]


def _of_text(model: Callable[[Context, str, Call], Value]) -> Model:
    """A model for a first argument that is a known string."""

    def guarded(at: Context, call: Call) -> Value:
        text = call.argument(0)
        return model(at, text, call) if type(text) is str else made_from(call.given)

    return guarded


def environment_item(at: Context, call: Call) -> Value:
    key = call.argument(0)
    if type(key) is str and key not in at.state.environment:
        at.may_raise()
    return at.state.environment.get(key, UNKNOWN) if type(key) is str else UNKNOWN


def _set_default(at: Context, key: str, call: Call) -> Value:
    return at.state.environment.setdefault(key, call.given[-1] if at.sure else UNKNOWN)


def _hasattr(at: Context, call: Call) -> Value:
    owner, name = call.argument(0), call.argument(1)
    if type(owner) is External:
        return _HAS_ATTRIBUTE.get(name, UNKNOWN) if type(name) is str else UNKNOWN
    bound = type(owner) is Module and type(name) is str and name in at.state.heap.names(owner)
    return bound or made_from(call.given)


def _getattr(at: Context, call: Call) -> Value:
    owner, name = call.argument(0), call.argument(1)
    if type(name) is str and name in DLOPEN_FLAGS:
        return DLOPEN_FLAGS[name]
    if is_external(owner, "ctypes"):
        known = type(name) is str and name not in _CTYPES_ON_WINDOWS
        return External(f"ctypes.{name}") if known else UNKNOWN
    if type(owner) is External and type(name) is str and _HAS_ATTRIBUTE.get(name) is False:
        return call.given[-1]
    if type(name) is str and at.frame.module.loads:
        if type(owner) is Module and name in at.state.heap.names(owner):
            return at.state.heap.names(owner)[name]
        if isinstance(owner, Class | Instance):
            found = calls.member(at, owner, name)
            return found if type(found) is Function else made_from([found, *call.given])
    elif type(owner) is Module and owner.loads and type(name) is not str:
        return _variables_of(at, owner)
    return made_from(call.given)


def _variables_of(at: Context, module: Module) -> Value:
    """Any of them, as `globals()` holds."""
    functions = (each for each in at.state.heap.names(module).values() if type(each) is Function)
    return Unknown([LOADER]) if module.loads and any(map(may_load, functions)) else UNKNOWN


def _str(_: Context, call: Call) -> Value:
    text = call.argument(0)
    if type(text) is Unknown and text.caught:
        return message(text.caught)
    return text if type(text) is str else made_from(call.given)


def _isinstance(_: Context, call: Call) -> Value:
    error, kind = call.argument(0), call.argument(1)
    caught = error.caught if type(error) is Unknown else None
    name = kind.name.removeprefix("builtins.") if type(kind) is External else ""
    if caught and caught.kind and caught.messages and name.endswith("Error") and "." not in name:
        return caught.kind in caught_by_name(name)
    return UNKNOWN


def replace_module(at: Context, name: str, value: Value = UNKNOWN) -> None:
    """The source puts something in `sys.modules`."""
    if at.sure:
        at.state.replaced.add(name)
        if type(value) is Module and name in at.state.modules:
            at.state.heap.names(at.state.modules[name])[SUCCESSOR] = value
    elif name not in at.state.modules:
        what = "may put something else in that module's place"
        at.lapse(Unseen.CATCH, what, (name,))


def _add_modules(at: Context, call: Call) -> Value:
    given = call.argument(0)
    for name in given if type(given) is dict else [given]:
        if type(name) is str:
            replace_module(at, name)
    return UNKNOWN


def _unseen(kind: Unseen, what: str) -> Model:
    def model(at: Context, call: Call) -> Value:
        at.lapse(kind, what)
        return made_from(call.given)

    return model


def _exec(at: Context, call: Call) -> Value:
    """Generated classes and version files are the common use, and their text is harmless."""
    text = call.argument(0)
    if type(text) is not str or any(part in text for part in ("import ", "(", "ctypes", *OPENERS)):
        at.lapse(Unseen.CODE, "runs text as code")
    return made_from(call.given)


def _setattr(_: Context, call: Call) -> Value:
    if type(owner := call.argument(0)) is Instance:
        owner.changed = True
    return made_from(call.given)


def _bool(_: Context, call: Call) -> Value:
    known = truth(call.argument(0))
    return made_from(call.given) if known is None else known


def _all_or_any(_: Context, call: Call) -> Value:
    if not (items := items_of(call.argument(0))).exact:
        return made_from(call.given)
    truths, decisive = set(map(truth, items.values)), call.name == "any"
    return decisive if decisive in truths else UNKNOWN if None in truths else not decisive


def _int(_: Context, text: str, call: Call) -> Value:
    return int(text[:18]) if text.isascii() and text.isdigit() else made_from(call.given)


def _collect(_: Context, call: Call) -> Value:
    items, step = items_of(call.argument(0)), -1 if call.name == "reversed" else 1
    return Items(items.values[::step], items.exact) if call.given else UNKNOWN


def _len(_: Context, call: Call) -> Value:
    items = items_of(call.argument(0))
    return len(items.values) if items.exact else made_from(call.given)


def _partial(_: Context, call: Call) -> Value:
    if call.arguments and type(call.arguments[0]) in (External, Function):
        return Partial(call.arguments[0], call.arguments[1:], call.named)
    return made_from(call.given)


def _exit(_: Context, call: Call) -> Value:
    raise Thrown(Kind.OTHER)


_PATH_FUNCTION = _of_text(lambda at, path, c: path_method(at.state, path, c.name, c.given[1:]))
_ROWS: dict[str, Model] = {
    "platform.system": lambda *_: "Linux",
    "platform.machine": lambda at, _: at.state.startup.machine,
    "platform.python_implementation": lambda *_: "CPython",
    "os.getenv os.environ.get": _of_text(
        lambda at, key, call: at.state.environment.get(key, call.argument(1, None))
    ),
    "os.environ.setdefault": _of_text(_set_default),
    "os.path.join pathlib.Path pathlib.PurePath pathlib.PosixPath pathlib.PurePosixPath": (
        lambda _, call: join_path(call.given)
    ),
    "builtins.str": _str,
    "builtins.isinstance": _isinstance,
    "builtins.super": lambda *_: SUPER,
    "builtins.globals": lambda at, _: _variables_of(at, at.frame.module),
    "builtins.exec builtins.eval": _exec,
    "runpy.run_path runpy.run_module": _unseen(Unseen.CODE, "runs a script"),
    "os.execv os.execve os.execvp os.execvpe os.execl os.execle os.execlp os.execlpe": _unseen(
        Unseen.OPEN, "starts Python again, perhaps with another search path"
    ),
    "os.symlink os.link shutil.copy shutil.copy2 shutil.copyfile shutil.copytree": _unseen(
        Unseen.OPEN, "makes a file, perhaps where the loader looks"
    ),
    "pkgutil.walk_packages pkgutil.resolve_name pydoc.locate": _unseen(
        Unseen.IMPORT, "imports modules through a helper that gpuprobe does not follow"
    ),
    "sys.modules.setdefault sys.modules.update": _add_modules,
    "threading.Lock threading.RLock": lambda *_: External("_thread.lock"),
    "os.path.split": _of_text(lambda _, path, __: os.path.split(path)),
    "os.path.splitext": _of_text(lambda _, path, __: os.path.splitext(path)),
    "os.fspath os.fsdecode os.fsencode os.path.expanduser": _of_text(lambda _, text, __: text),
    "os.path.dirname": _of_text(lambda _, path, __: os.path.dirname(path)),
    "os.path.basename": _of_text(lambda _, path, __: os.path.basename(path)),
    "os.path.abspath os.path.normpath os.path.realpath": _PATH_FUNCTION,
    "os.path.exists os.path.isabs os.path.isfile os.path.isdir": _PATH_FUNCTION,
    "glob.glob os.listdir os.scandir os.walk": _PATH_FUNCTION,
    "builtins.hasattr": _hasattr,
    "builtins.getattr": _getattr,
    "builtins.setattr builtins.vars": _setattr,
    "builtins.bool": _bool,
    "builtins.all builtins.any": _all_or_any,
    "builtins.int": _of_text(_int),
    "builtins.list builtins.tuple builtins.sorted builtins.set builtins.reversed": _collect,
    "builtins.len": _len,
    "functools.partial": _partial,
    "sys.exit builtins.exit os._exit": _exit,
}
MODELS = {name: model for names, model in _ROWS.items() for name in names.split()}
