"""The follower of Python sources, on a package whose extension fails unless it is preloaded."""

import ast

from fuzz import mutations
from fuzz.commands import Commands

_SEEDS = (
    """import ctypes, os, sys
here = os.path.dirname(os.path.abspath(__file__))
if sys.platform.startswith("linux") and sys.version_info[:2] >= (3, 8):
    ctypes.CDLL(os.path.join(here, "lib", "libone.so"), mode=ctypes.RTLD_GLOBAL)
from . import _C
""",
    """import glob, importlib, platform
from ctypes import cdll
from pathlib import Path
def load(*names, folder=Path(__file__).parent / "lib", **rest):
    global found
    found = [p for p in folder.glob("*.so") if p.name not in names] + list(rest)
    for at, each in enumerate(sorted(glob.glob(f"{folder}/lib{'one'}*"))):
        try:
            return cdll.LoadLibrary(str(each).replace("two", "one"))
        except (OSError, ImportError) as error:
            continue
        finally:
            found.append(each.rsplit("/", 1)[-1])
    else:
        raise ImportError("no %s" % platform.machine())
load("a", key={"b": (1, -2)}.get("b")[0] | 4)
_C = importlib.import_module("._C", __package__)
""",
    """import contextlib, ctypes, os, sys
class Base:
    name = "lib{}.so".format("one")
    @property
    def path(self): return __path__[0] + "/lib/" + self.name
class Loader(Base):
    def __init__(self, mode=0): self.handle = ctypes.CDLL(self.path, mode)
    @classmethod
    def make(cls): return cls(os.RTLD_NOW)
@contextlib.contextmanager
def lazily():
    old = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY if not os.getenv("NOW", "") else old)
    yield
    sys.setdlopenflags(old)
os.environ["SEEN"] = "1"
sys.path.insert(0, os.listdir(__path__[0])[0])
while (n := len(sys.path)) and "SEEN" in os.environ or hasattr(os, "frozen"):
    a, b = n, int("12")
    a += b
match a:
    case 1: import absent.part as other
with lazily(), contextlib.suppress(OSError):
    Loader.make()
    from pkg._C import *
""",
    """import ctypes, importlib.util, sys
__all__ = ["helper", "_C"]
def at_once(function): return function()
def found(*names): return all(importlib.util.find_spec(each) is not None for each in names)
def paths(): yield importlib.util.find_spec("pkg.lib").submodule_search_locations[0]
@at_once
def load():
    try:
        if not found("pkg._C", "os") or any([len(sys.argv)]): raise RuntimeError
        for each in paths(): (lambda name: ctypes.CDLL(each + name))("/libone.so")
    except RuntimeError: sys.modules[__name__ + "._C"] = None
    finally: return
while True:
    match sys.platform:
        case "win32" | "darwin": continue
        case _: break
__import__("pkg", fromlist=["_C"])
from . import *
""",
    """'''A source that does not parse.'''
from ctypes import (CDLL as open_library, RTLD_GLOBAL)
def load[[T]](name: T): return CDLL("libone.so", RTLD_GLOBAL)
print "loading"; import os.path
load(1)
from . import _C, helper
""",
)


class Target:
    seeds = tuple(each.encode() for each in _SEEDS)

    def __init__(self, build):
        one = build.library("site/pkg/lib/libone.so", flags=["-nostdlib"])
        build.extension("site/pkg/_C", needs=[one], flags=["-nostdlib"])
        build.write("site/pkg/helper.py", "from . import load\nload()\n")
        self._file, self._commands = build.write("site/pkg/__init__.py"), Commands(build)

    def mutate(self, data, chance):
        """Most often it grafts in a part of a seed, or of itself, which leaves it Python."""
        if chance.random() < 0.15:
            return mutations.of_text(data, chance)
        try:
            tree = ast.parse(data)
            for _ in range(chance.randint(1, 6)):
                donor = ast.parse(chance.choice((data, *self.seeds[:-1])))
                _graft(tree, donor, chance.choice((ast.expr, ast.expr, ast.stmt)), chance)
            return ast.unparse(tree).encode()
        except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
            return mutations.of_text(data, chance)

    def run(self, data):
        self._file.write_bytes(data)
        report = self._commands.check(self._file.parent.parent)
        assert report, "no source is a reason to refuse a build"
        return not report.errors


def _graft(tree, donor, kind, chance):
    def fits(node):
        return isinstance(node, kind) and not isinstance(getattr(node, "ctx", None), ast.Store)

    old = chance.choice(list(filter(fits, ast.walk(tree))))
    new = chance.choice(list(filter(fits, ast.walk(donor))))
    if kind is ast.expr and chance.random() < 0.2:
        new = ast.Constant(chance.choice((None, 0, -1, 1 << 70, "", "\0", "\ud800", "/", "*", b"")))
    for node in ast.walk(tree):
        for name, value in ast.iter_fields(node):
            if value is old:
                return setattr(node, name, new)
            if isinstance(value, list) and old in value:
                at = value.index(old)
                value[at : at + (kind is ast.expr or chance.random() < 0.3)] = [new]
                return None
    return None
