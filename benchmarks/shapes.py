"""Packages of any size, each large in one way: healthy ones, and then broken ones.

Each returns the flags that its check needs, if any.
"""

import json
import os
import shutil
import subprocess
from itertools import islice, product

from tests.support.builder import SUFFIX


def files(build, count):
    """Python sources and headers, fifty to a folder, around one extension module."""
    for n in range(count):
        build.write(f"pkg/part{n // 50}/file{n}.{'py' if n % 2 else 'h'}", "\n")
    _package(build)


def libraries(build, count):
    """One extension module that needs them all, and uses ten symbols of each."""
    names = [[f"library{n}_{k}" for k in range(10)] for n in range(count)]
    # Linking one object anew is five times as quick as compiling each.
    data = build.root / "data.o"
    subprocess.run(["gcc", "-c", "-xc", "-", "-o", data], input=b"int data = 1;", check=True)
    needs = [build.write(f"pkg/lib/lib{n}.so") for n in range(count)]
    for library, own in zip(needs, names, strict=True):
        aliases = [f"--defsym={name}=data" for name in own]
        link = ["ld", "-shared", "--hash-style=gnu", "-soname", library.name, "-o", library]
        subprocess.run([*link, data, *aliases], check=True)
    source = _uses([name for each in names for name in each])
    _package(build, source, needs=needs, runpath="$ORIGIN/lib")


def modules(build, count):
    """Extension modules that share one library, of which each uses fifty symbols."""
    names = [f"core_{k}" for k in range(50)]
    links = {"needs": [build.library("pkg/libcore.so", _defines(names))], "runpath": "$ORIGIN"}
    _copies(build, _module_paths(count), _uses(names), **links)
    _package(build)


def symbols(build, count):
    """One extension module that uses every symbol of one library."""
    names = [f"_ZN2at6native12operator_{n:06}E" for n in range(count)]
    library = build.library("pkg/libcore.so", _defines(names))
    _package(build, _uses(names), needs=[library], runpath="$ORIGIN")


def hosts(build, count):
    """Profiles that differ in their driver, for a package of a hundred extension modules."""
    return _hosts(build, [{"libc": "2.41", "driver": f"580.{n}.01"} for n in range(count)])


def hosts_that_load_differently(build, count):
    """The same with profiles that differ in their libraries, and so share no link map."""
    libraries = ({"libc.so.6": [], f"libextra{n}.so": []} for n in range(count))
    return _hosts(build, [{"libc": "2.41", "libraries": each} for each in libraries])


def _hosts(build, profiles):
    modules(build, 100)
    for n, profile in enumerate(profiles):
        build.write(f"hosts/node{n}.json", json.dumps(profile))
    return "--host", build.root / "hosts"


def missing_libraries(build, count):
    """One extension module that needs them all, and none is there."""
    library = build.library("gone/lib.so", soname=False)
    needs = [library.with_name(f"libgone{n}.so") for n in range(count)]
    for each in needs:
        os.link(library, each)
    _package(build, flags=[f"-L{library.parent}", *(f"-l:{each.name}" for each in needs)])
    build.distribution("pkg", "1", (build.root / "pkg").iterdir())
    shutil.rmtree(library.parent)


def gone_files(build, count):
    """Libraries that the package's record lists, of which its import needs one."""
    library = build.library("pkg/libgone0.so")
    _package(build, needs=[library], runpath="$ORIGIN")
    build.distribution("pkg", "1", [f"pkg/libgone{n}.so" for n in range(count)])
    library.unlink()


def failing_modules(build, count):
    """Extension modules that lack one library, each imported by a module of its own."""
    library = build.library("libgone.so")
    for module in _copies(build, _module_paths(count), needs=[library]):
        name = module.name.partition(".")[0]
        build.write(f"pkg/uses{name}.py", f"from . import {name}\n")
    _package(build)
    library.unlink()


def failing_modules_of_one_name(build, count):
    """Subpackages that each import a module `_ext` of their own, which lacks a library."""
    _failing(build, [f"pkg/part{n}" for n in range(count)])
    build.write("pkg/__init__.py")


def failing_packages(build, count):
    """The same, of top-level packages."""
    _failing(build, [f"pkg{n}" for n in range(count)])


def _failing(build, packages):
    library = build.library("libgone.so")
    _copies(build, [f"{each}/_ext" for each in packages], needs=[library])
    for each in packages:
        build.write(f"{each}/__init__.py", "from . import _ext\n")
    library.unlink()


def undefined_symbols(build, count):
    """One extension module that uses as many symbols, which its library has lost."""
    symbols(build, count)
    build.library("pkg/libcore.so", _defines(["_ZN2at6native5otherE"]))


def _package(build, source="", **links):
    build.write("pkg/__init__.py", "from . import _C\n")
    build.extension("pkg/_C", source, **links)


def _module_paths(count):
    """The pairs "Ez" and "FY" add the same to a GNU hash, so a renamed copy is a sound module."""
    names = product(("Ez", "FY"), repeat=count.bit_length())
    return [f"pkg/_m{''.join(each)}" for each in islice(names, count)]


def _copies(build, paths, source="", **links):
    """Extension modules whose names hash alike. One is compiled, and the others are renamed."""
    first = build.extension(paths[0], source, **links)
    code, name = first.read_bytes(), os.path.basename(paths[0]).encode()
    renamed = (code.replace(name, os.path.basename(each).encode()) for each in paths)
    return [build.write(path + SUFFIX, each) for path, each in zip(paths, renamed, strict=True)]


def _defines(names):
    return "".join(f"int {name} = 1;\n" for name in names)


def _uses(names):
    addresses = ",\n".join(f"&{name}" for name in names)
    return "".join(f"extern int {name};\n" for name in names) + f"int *used[] = {{{addresses}}};"
