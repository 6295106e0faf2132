"""Follows `import` through sources: which modules run, in what order, and how surely."""

from __future__ import annotations

import sys
from dataclasses import replace

from gpuprobe.model.importance import Caveat, Unseen
from gpuprobe.pyimport import calls, native
from gpuprobe.pyimport.budget import with_stack_room
from gpuprobe.pyimport.context import Context, Execution, Reach
from gpuprobe.pyimport.effects import RTLD_NOW
from gpuprobe.pyimport.finder import ModuleFile
from gpuprobe.pyimport.operators import items_of
from gpuprobe.pyimport.raising import Kind, Thrown
from gpuprobe.pyimport.state import Dependency
from gpuprobe.pyimport.trace import EXHAUSTED
from gpuprobe.pyimport.values import (
    SUCCESSOR,
    UNKNOWN,
    External,
    Frame,
    Function,
    Items,
    Module,
    Value,
)

_ON_WINDOWS = {"_overlapped", "_winapi", "_wmi", "msilib", "msvcrt", "nt", "winreg", "winsound"}
_REMOVED = {"cgi", "distutils", "imghdr", "imp", "pipes"}
STANDARD = (sys.stdlib_module_names | _REMOVED | {"__main__"}) - _ON_WINDOWS
# Standard modules that cannot do without a library of the system's, and their extension modules.
_LINKED = {"gzip": "zlib", "readline": "readline", "zlib": "zlib"} | {
    name: f"_{name}" for name in ("bz2", "ctypes", "curses", "lzma", "sqlite3", "ssl", "tkinter")
}
_DEEPEST_IMPORT, _MOST_NAME_PARTS, _MOST_RETRIES = 120, 32, 3


def import_name(at: Context, name: str, needed: bool = True) -> Value:
    """Each package on the way, and then the module."""
    parts, state = name.split("."), at.state
    if parts[0] in _LINKED:
        _try_standard(at, _LINKED[parts[0]])
    if parts[0] in STANDARD or not all(parts) or at.execution.nesting >= _DEEPEST_IMPORT:
        return External(name)
    module = None
    for depth, part in enumerate(parts[:_MOST_NAME_PARTS], 1):
        dotted = ".".join(parts[:depth])
        known = state.modules.get(dotted)
        fresh = known is None or known.path in state.broken
        module = _first_import(at, dotted, module) if fresh else known
        if module is None:
            if depth == 1 and at.sure and Kind.ABSENT not in at.caught:
                state.trace.absent.add(part)
            if depth == 1 and at.sure and _insists(at) and _is_whole_search(at, part):
                at.execution.module.lacks[part] = None
            # Other packages' parts may be made up as they run; a module's siblings are files.
            sibling = dotted == f"{at.execution.module.package}.{part}"
            if needed and (depth == 1 or sibling) and Kind.ABSENT in at.caught:
                raise Thrown(Kind.ABSENT, messages=(f"No module named {dotted!r}",))
            if needed and (depth == 1 or sibling) and dotted not in state.replaced:
                _note_unfound(at, dotted)
            return External(name)
        _link(at, module)
        if dotted in state.replaced:
            successor = state.heap.names(module).get(SUCCESSOR)
            module = successor if type(successor) is Module else module
    return module


def _note_unfound(at: Context, name: str) -> None:
    """Either the import fails, or something that was not understood supplies the module."""
    state, fs = at.state, at.state.effects.finder.fs
    plain = all(type(each) is str and not fs.is_file(each) for each in state.path.values)
    if at.sure and (not plain or (state.hook and state.hook[0].top == at.frame.module.top)):
        at.lapse(Unseen.CODE, f"imports {name}, which gpuprobe cannot find")


def import_file(at: Context, name: str, file: ModuleFile) -> None:
    """Run a source that a loader was given."""
    known = at.state.modules.get(name)
    if not (known and known.path == file.path) and at.execution.nesting < _DEEPEST_IMPORT:
        try:
            _execute(at, name, at.execution.module.root, file)
        finally:
            at.state.modules.update({name: known} if known else {})


def import_from_package(at: Context, package: Module, name: str) -> None:
    """What `from package import name` imports."""
    names, dotted, state = at.state.heap.names(package), f"{package.name}.{name}", at.state
    bound = names.get(name)
    # The package's `__getattr__` is called first, and may preload for an extension.
    if bound is None and type(hook := names.get("__getattr__")) is Function:
        file = state.effects.finder.find(name, package.folders, state.trace.noted)
        if file and file.native and dotted not in state.modules:
            at.perhaps(calls.follow, calls.Call(hook, [name], {}))
    if bound is None or type(bound) is Module:
        # What a package asks of itself, and has not bound, can only be a file.
        own = package is at.frame.module and "__getattr__" not in names
        finder = state.effects.finder
        if (
            finder.gone
            and (file := finder.find(name, package.folders))
            and file.path in finder.gone
        ):
            _import_gone(at, package, name)
        else:
            import_name(at, dotted, needed=own and bound is None)


def _import_gone(at: Context, package: Module, name: str) -> None:
    """`from package import name` raises a plain ImportError where there is no such module."""
    caught = at.caught if Kind.IMPORT in at.caught else at.caught - {Kind.ABSENT}
    try:
        import_name(at._replace(caught=caught), f"{package.name}.{name}")
    except Thrown as error:
        message = f"cannot import name {name!r} from {package.name!r}"
        raise Thrown(Kind.IMPORT, error.attempts, (message,)) from None


def import_listed(at: Context, package: Value, names: Value) -> None:
    """Those of a list of names that are modules, as for `__all__` and `fromlist`."""
    if type(package) is Module and package.folders and (listed := items_of(names)).exact:
        for name in listed.values:
            unbound = type(name) is str and name not in at.state.heap.names(package)
            if unbound and (dotted := f"{package.name}.{name}") not in at.state.failed_imports:
                import_name(at, dotted, needed=False)


def attribute(at: Context, module: Module, name: str) -> Value:
    if name in (names := at.state.heap.names(module)):
        return names[name]
    dotted = f"{module.name}.{name}"
    # A package with `__getattr__` imports its parts on first use, as NumPy does.
    if "__getattr__" in names and at.sure and not at.depth:
        import_name(at, dotted, needed=False)
    hooked = "__getattr__" in names or module.name in at.state.replaced
    if hooked and dotted not in at.state.modules and not name.startswith("__"):
        _ask_hook(at, module, name, names.get("__getattr__"))
    return at.state.modules.get(dotted, UNKNOWN)


def _ask_hook(at: Context, module: Module, name: str, hook: Value) -> None:
    """A name that is not known to be bound may be one that `__getattr__` imports on demand."""
    outline, key = module.outline, (module, name)
    if outline and key not in at.state.passed_over:
        at.state.passed_over.add(key)
        if type(hook) is Function and (name in outline.strings or not outline.binds_unseen):
            at.perhaps(calls.follow, calls.Call(hook, [name], {}))
        elif type(hook) is not Function:
            what = f"asks {module.name} for a name that it makes on demand"
            at.lapse(Unseen.IMPORT, what, (f"{module.name}.*",))


def _try_standard(at: Context, name: str) -> None:
    """The standard library is not followed, and its modules count only where they fail."""
    state, effects = at.state, at.state.effects
    if name not in state.sound_extensions:
        file = effects.finder.find(name, effects.standard_modules, state.trace.noted)
        if file and effects.dlopen(state.trace.process, file.path, True, RTLD_NOW).refused:
            native.load_any(at, [file.path], True, state.flags)
        else:
            state.sound_extensions.add(name)


def _link(at: Context, module: Module) -> None:
    imports = at.execution.module.imports
    if not imports.setdefault(module, False):
        at.when_sure(module.name, lambda: imports.update({module: True}))
    needs = at.execution.module.needs
    if module not in needs and _insists(at):
        at.when_sure(("needs", module.name), lambda: needs.update({module: None}))


def _insists(at: Context) -> bool:
    return not any(each.swallows and each.kinds for each in at.guards)


def _is_whole_search(at: Context, name: str) -> bool:
    """Whether no source has put the name in `sys.modules`, or an unknown folder on the path."""
    known = (type(each) is str and each.startswith("/") for each in at.state.path.values)
    return name not in at.state.replaced and all(known)


def _first_import(at: Context, name: str, parent: Module | None) -> Module | None:
    state = at.state
    folders = parent.folders if parent else state.sites
    file = state.effects.finder.find(name.rpartition(".")[2], folders, state.trace.noted)
    if file is None:
        return None
    if file.native and name in state.replaced:
        file = ModuleFile("", file.folders)
    root = parent.root if parent and (parent.path or parent.root != parent.name) else name
    if file.path and not state.owns(file.path) and state.owns(at.execution.module.path):
        return _import_dependency(at, name, root, file)
    return _execute(at, name, root, file)


def _import_dependency(at: Context, name: str, root: str, file: ModuleFile) -> Module:
    """A package from outside does the same for every build that gets to it by the same steps."""
    state, trace, chain = at.state, at.state.trace, at.execution.chain
    noted = state.outside_caveats
    key = (state.history, file, trace.process, state.flags, at.caught, at.may_swallow, noted)
    state.history = key
    if known := state.dependencies.get(key):
        state.modules.update(known.modules)
        state.heap.borrow(known.variables)
        trace.attempts += [
            replace(each, chain=chain + each.chain, earlier=len(trace.lapses) + each.earlier)
            for each in known.attempts
        ]
        trace.lapses += known.lapses
        trace.noted |= known.caveats
        trace.process, state.flags = known.process, known.flags
        return known.modules[name]
    before, size, start = set(state.modules), state.heap.size, len(trace.attempts)
    earlier = len(trace.lapses)
    module = _execute(at, name, root, file)
    modules = {each: state.modules[each] for each in state.modules.keys() - before}
    if name in modules and not any(state.owns(each.path) for each in modules.values()):
        attempts = tuple(
            replace(each, chain=each.chain[len(chain) :], earlier=each.earlier - earlier)
            for each in trace.attempts[start:]
        )
        lapses = tuple(trace.lapses[earlier:])
        variables, caveats = state.heap.snapshot(size), state.outside_caveats
        known = Dependency(
            modules, variables, attempts, caveats, trace.process, state.flags, lapses
        )
        state.dependencies[key] = known
    return module


def _execute(at: Context, name: str, root: str, file: ModuleFile) -> Module:
    state, outer, is_source = at.state, at.execution, file.path.endswith(".py")
    outline = state.effects.read_source(file.path, state.trace.noted) if is_source else None
    if state.failed_imports[name] >= _MOST_RETRIES and Kind.IMPORT in at.caught:
        state.modules.pop(name, None)
        raise Thrown(Kind.IMPORT)
    module = state.modules[name] = Module(name, file.path, file.folders, outline)
    module.root = root
    state.heap.create(module, {"__name__": name, "__file__": file.path}).update(
        __package__=module.package, __path__=Items(file.folders)
    )
    at.note_unparsed(module)
    if file.path.endswith(".pyc"):
        state.trace.noted.add(Caveat(file.path, "it is bytecode, with no source"))
        at.lapse(Unseen.CODE, "is bytecode, with no source", place=(module, None))
    _link(at, module)
    chain = tuple(dict.fromkeys((*outer.chain, f"import {root}")))
    # How surely a module gets anywhere is told apart from how surely it is imported.
    inner = Context(
        at.readers,
        at.runners,
        state,
        Execution(
            module, outer.module, chain, outer.nesting + 1, at.direct, at.caught, place=at.place
        ),
        Frame(module, None, {}),
        Reach(True),
        caught=at.caught,
        may_swallow=at.may_swallow,
        handling=at.handling,
    )
    try:
        with_stack_room(lambda: (_run_extension if file.native else _run_source)(inner, module))
    except Thrown:
        state.modules.pop(name, None)
        state.failed_imports[name] += 1
        raise
    return module


def _run_extension(at: Context, module: Module) -> None:
    native.load_any(at, [module.path], True, at.state.flags)
    for name in at.state.effects.compiled_imports(module.path):  # As Cython's `cimport` does.
        if name != module.name:
            import_name(at, name)


def _run_source(at: Context, module: Module) -> None:
    """It goes on past an exception that nothing catches, to find the other causes too."""
    for statement in module.outline.body if module.outline else ():
        try:
            at.run((statement,))
        except RecursionError:
            at.reach.certain = False
            at.state.trace.noted.add(EXHAUSTED)
        except Thrown as error:
            causes = [*error.attempts, *at.execution.swallowed] or native.probed_missing_files(at)
            if error.kind in at.caught and (causes or (error.kind == Kind.ABSENT and at.sure)):
                raise Thrown(error.kind, causes, error.messages) from None
            for attempt in causes if at.sure else ():
                attempt.fatal = True
            at.reach.certain = at.reach.certain and bool(causes)
