"""Models of the calls that say where things are installed."""

from __future__ import annotations

import os
import re

from gpuprobe.pyimport import imports
from gpuprobe.pyimport.calls import Call
from gpuprobe.pyimport.context import Context
from gpuprobe.pyimport.operators import join_path
from gpuprobe.pyimport.standard import Model
from gpuprobe.pyimport.values import (
    UNKNOWN,
    External,
    Items,
    Module,
    Partial,
    Value,
    made_from,
    record,
)


def _folder_of(at: Context, package: Value) -> Value:
    module = imports.import_name(at, package) if type(package) is str else package
    if type(module) is not Module or len(module.folders) > 1:
        return made_from([package])
    return module.folders[0] if module.folders else os.path.dirname(module.path)


def _files(at: Context, call: Call) -> Value:
    return _folder_of(at, call.argument(0) if call.given else at.frame.module)


def resource(at: Context, call: Call) -> Value:
    return join_path([_folder_of(at, call.argument(0)), *call.given[1:]])


def _distribution(at: Context, call: Call) -> Value:
    if type(name := call.argument(0)) is str:
        wanted = re.sub(r"[-_.]+", "_", name.lower())
        for site in at.state.sites:
            for each in at.state.effects.finder.fs.names(site):
                named = each.partition("-")[0].lower().replace(".", "_") == wanted
                if named and each.endswith(".dist-info"):
                    locate = Partial(External("os.path.join"), [site], {})
                    return record(at.state.heap, locate_file=locate)
    return made_from(call.given)


def _paths(at: Context, call: Call) -> Value:
    prefix, sites = at.state.startup.prefix, at.state.startup.site_packages
    site = next((each for each in sites if prefix and each.startswith(f"{prefix}/")), None)
    if not (prefix and site) or call.given:
        return UNKNOWN
    return {"purelib": site, "platlib": site, "data": prefix, "scripts": f"{prefix}/bin"}


def _path(at: Context, call: Call) -> Value:
    paths, key = _paths(at, Call(None, [], {})), call.argument(0)
    known = type(paths) is dict and type(key) is str and len(call.given) == 1
    return paths.get(key, UNKNOWN) if known and type(paths) is dict else UNKNOWN


def _config_variable(at: Context, call: Call) -> Value:
    suffix = at.state.effects.finder.suffixes[0]
    known: dict[Value, Value] = {"SHLIB_SUFFIX": ".so"}
    if suffix.startswith(".cpython") and at.state.startup.version:
        known |= {"EXT_SUFFIX": suffix, "SOABI": suffix[1:-3]}
    return known.get(key, UNKNOWN) if type(key := call.argument(0)) is str else UNKNOWN


def _site_packages(at: Context, _: Call) -> Value:
    return Items(at.state.startup.site_packages, exact=False)


MODELS: dict[str, Model] = {
    "importlib.resources.files": _files,
    "importlib.resources.path": resource,
    "importlib.resources.as_file": lambda _, call: call.argument(0),
    "importlib.metadata.distribution": _distribution,
    "importlib.metadata.Distribution.from_name": _distribution,
    "sysconfig.get_paths": _paths,
    "sysconfig.get_path": _path,
    "sysconfig.get_config_var": _config_variable,
    "site.getsitepackages": _site_packages,
}
