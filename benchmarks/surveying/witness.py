"""Run by a surveyed interpreter: `witness.py REPORT MODULE_OR_FILE...`.

It imports each module and opens each file, and writes down what the real loader refused, caught
or not, and which files it mapped. It shares no code with gpuprobe.
"""

import _imp
import ctypes
import importlib
import json
import os
import sys

refusals = []


def watched(load):
    def call(*arguments):
        try:
            return load(*arguments)
        except (ImportError, OSError) as error:
            # A module's own start-up code may raise too, and the loader's errors name a file.
            if ".so" in str(error):
                refusals.append(str(error))
            raise

    return call


def main(report, *names):
    del sys.path[0]
    _imp.create_dynamic, ctypes._dlopen = watched(_imp.create_dynamic), watched(ctypes._dlopen)
    error = ""
    try:
        for name in names:
            (ctypes.CDLL if "/" in name else importlib.import_module)(name)
    except BaseException as raised:
        error = f"{type(raised).__name__}: {raised}"
        if "cannot open shared object file" in error and not refusals:  # As under cffi.
            refusals.append(error)
    with open("/proc/self/maps") as maps:
        mapped = sorted({line[line.index("/") :].strip() for line in maps if ".so" in line})
    with open(report, "w") as file:
        json.dump({"error": error, "refusals": refusals, "mapped": mapped}, file)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
