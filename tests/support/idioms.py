"""Random packages, composed of ways to find, load and guard a library.

Many of the ways are ones that the tracer does not model. Keep it so: they test that it knows when
it has lost the thread.
"""

import importlib.util
import marshal
import random
import shutil
import sys
import textwrap
from pathlib import Path

from tests.support.builder import SUFFIX, Builder

_HEAD = "import ctypes, os, sys\nHERE = os.path.dirname(__file__)\n"

# Each sets `path` to TOP/libs/libSTEM.so.1, where TOP is a package beside `pkg`, or `pkg` itself.
FIND = {
    "join": 'path = os.path.join(os.path.dirname(HERE), "TOP", "libs", "libSTEM.so.1")',
    "pathlib": 'import pathlib\npath = str(pathlib.Path(HERE).parent / "TOP/libs/libSTEM.so.1")',
    "format": 'stem = "STEM"\npath = f"{HERE}/../TOP/libs/lib{stem}.so.{1}"',
    "glob": 'import glob\npath = glob.glob(HERE + "/../TOP/libs/*STEM*")[0]',
    "listdir": """
        folder = HERE + "/../TOP/libs/"
        path = folder + [name for name in os.listdir(folder) if "STEM" in name][0]""",
    "rglob": 'import pathlib\npath = str(next(pathlib.Path(HERE, "../TOP").rglob("libSTEM*")))',
    "walk": """
        path = "/nowhere"
        for folder, _, names in os.walk(HERE + "/../TOP"):
            for name in names:
                if name.startswith("libSTEM"):
                    path = os.path.join(folder, name)""",
    "resources": """
        import importlib.resources
        path = str(importlib.resources.files("TOP") / "libs" / "libSTEM.so.1")""",
    "metadata": """
        import importlib.metadata
        owner = importlib.metadata.distribution("TOP")
        path = str(owner.locate_file("TOP/libs/libSTEM.so.1"))""",
    "record": """
        import importlib.metadata
        listed = importlib.metadata.files("TOP")
        path = str([each for each in listed if "STEM" in each.name][0].locate())""",
    "sysconfig": """
        import sysconfig
        path = sysconfig.get_path("platlib") + "/TOP/libs/libSTEM.so.1" """,
    "prefix": """
        version = "%d.%d" % sys.version_info[:2]
        path = f"{sys.prefix}/lib/python{version}/site-packages/TOP/libs/libSTEM.so.1" """,
    "sys.path": """
        path = "/nowhere"
        for each in sys.path:
            if os.path.exists(each + "/TOP/libs/libSTEM.so.1"):
                path = each + "/TOP/libs/libSTEM.so.1" """,
    "spec": """
        import importlib.util
        folder = importlib.util.find_spec("TOP").submodule_search_locations[0]
        path = folder + "/libs/libSTEM.so.1" """,
    "json": """
        import json
        with open(HERE + "/settings.json") as file:
            path = HERE + json.load(file)["library"]""",
    "reversed": 'path = HERE + "/../TOP/libs/" + "MAGIC"[::-1]',
    "template": """
        import string
        path = HERE + string.Template("/../TOP/libs/lib$name.so.1").substitute(name="STEM")""",
    "table": """
        names = {"linux": "libSTEM.so.1", "darwin": "libSTEM.dylib"}
        path = os.sep.join([HERE, os.pardir, "TOP", "libs", names[sys.platform]])""",
    "variable": 'path = os.environ.get("NOT_SET") or HERE + "/../TOP/libs/libSTEM.so.1"',
}
OPEN = {
    "CDLL": "ctypes.CDLL(path, MODE)",
    "keywords": "ctypes.CDLL(use_errno=True, mode=MODE, name=path)",
    "PyDLL": "ctypes.PyDLL(path, MODE)",
    "cdll": "ctypes.cdll.LoadLibrary(path)",
    "alias": "from ctypes import CDLL as Library\nLibrary(path, MODE)",
    "_ctypes": "import _ctypes\n_ctypes.dlopen(path, MODE | os.RTLD_NOW)",
    "getattr": 'getattr(ctypes, "CDLL")(path, MODE)',
    "subclass": "class Library(ctypes.CDLL):\n    pass\nLibrary(path, MODE)",
    "loader": "ctypes.LibraryLoader(ctypes.CDLL).LoadLibrary(path)",
    "partial": "import functools\nfunctools.partial(ctypes.CDLL, mode=MODE)(path)",
    "map": "list(map(ctypes.CDLL, [path]))",
    "star": "arguments = (path, MODE)\nctypes.CDLL(*arguments)",
    "options": 'options = {"mode": MODE}\nctypes.CDLL(path, **options)',
    "dict": 'openers = {"so": ctypes.CDLL}\nopeners.get("so".strip())(path, MODE)',
    "methodcaller": 'import operator\noperator.methodcaller("CDLL", path, MODE)(ctypes)',
    "eval": 'eval("ctypes.CDLL")(path, MODE)',
    "helper": "from pkg._helper import bring\nbring(path, MODE)",
    "other package": "import tool\ntool.Opener(MODE).bring(path)",
}
_HELPER = "import ctypes\ndef bring(path, mode):\n    return ctypes.CDLL(path, mode)\n"
_TOOL = """
import ctypes
class Opener:
    def __init__(self, mode):
        self.mode = mode
    def bring(self, path):
        return ctypes.CDLL(path, self.mode)
"""
IMPORT = {
    "from": "from . import _ext",
    "absolute": "import pkg._ext",
    "import_module": 'import importlib\nimportlib.import_module("._ext", "pkg")',
    "__import__": '__import__("pkg._ext")',
    "computed": 'import importlib\nimportlib.import_module("pkg." + "TXE_".swapcase()[::-1])',
    "iter_modules": """
        import importlib, pkgutil
        for each in pkgutil.iter_modules([HERE]):
            if each.name.endswith("xt"):
                importlib.import_module("pkg." + each.name)""",
    "spec": f"""
        import importlib.util
        spec = importlib.util.spec_from_file_location("pkg._ext", HERE + "/_ext{SUFFIX}")
        spec.loader.exec_module(importlib.util.module_from_spec(spec))""",
    "exec": 'exec("import pkg._ext")',
    "__getattr__": "from pkg._lazy import ext",
    "bytecode": "from pkg import _compiled",
    "resolve_name": 'import pkgutil\npkgutil.resolve_name("pkg._ext:__name__")',
}
_LAZY = """
def __getattr__(name):
    if name != "ext":
        raise AttributeError(name)
    import pkg._ext
    return pkg._ext
"""
# Each runs BODY once, and lets its exception through.
PLACE = {
    "function": "def step():\n    BODY\nstep()",
    "nested": "def outer():\n    def inner():\n        BODY\n    return inner\nouter()()",
    "class body": "class Step:\n    if True:\n        BODY",
    "constructor": "class Step:\n    def __init__(self):\n        BODY\nStep()",
    "classmethod": "class Step:\n    @classmethod\n    def run(cls):\n        BODY\nStep.run()",
    "property": "class Step:\n    @property\n    def run(self):\n        BODY\nStep().run",
    "operator": "class Step:\n    def __getitem__(self, key):\n        BODY\nStep()[0]",
    "missing attribute": "class Step:\n    def __getattr__(self, key):\n        BODY\nStep().run",
    "subclass hook": """
        class Step:
            def __init_subclass__(cls):
                BODY
        class Other(Step):
            pass""",
    "decorator": "def now(function):\n    function()\n@now\ndef step():\n    BODY",
    "cached": "import functools\n@functools.cache\ndef step():\n    BODY\nstep()",
    "generator": "def step():\n    yield\n    BODY\nlist(step())",
    "coroutine": "async def step():\n    BODY\nnext(step().__await__(), None)",
    "callback": "def step(_):\n    BODY\nsorted([0], key=step)",
    "registry": "steps = []\ndef step():\n    BODY\nsteps.append(step)\nsteps.pop()()",
    "by name": 'def step():\n    BODY\n{**locals()}["step"]()',
    "while": "count = 0\nwhile count < 1:\n    count += 1\n    BODY",
    "range": "for _ in range(1):\n    BODY",
    "match": "match sys.platform.split():\n    case [_]:\n        BODY",
}
GUARD = {
    "swallows": "try:\n    BODY\nexcept Exception:\n    pass",
    "swallows both": "try:\n    BODY\nexcept (ImportError, OSError):\n    pass",
    "another class": "try:\n    BODY\nexcept KeyError:\n    pass",
    "raises again": "try:\n    BODY\nexcept Exception:\n    raise",
    "raises its own": "try:\n    BODY\nexcept Exception as e:\n    raise RuntimeError from e",
    "all but one": """
        try:
            BODY
        except Exception as e:
            if "No module named" not in str(e):
                raise""",
    "by pattern": """
        import re
        try:
            BODY
        except Exception as e:
            if not re.search("shared object|symbol", str(e)):
                raise""",
    "raises later": """
        failure = None
        try:
            BODY
        except Exception as e:
            failure = e
        if failure is not None:
            raise failure""",
    "collects": """
        failures = []
        try:
            BODY
        except Exception as e:
            failures.append(e)
        assert not failures""",
    "computed class": "kind = Exception.__mro__[0]\ntry:\n    BODY\nexcept kind:\n    pass",
    "computed other": "kind = KeyError.__mro__[0]\ntry:\n    BODY\nexcept kind:\n    pass",
    "group": "try:\n    BODY\nexcept* Exception:\n    pass",
    "suppress": "import contextlib\nwith contextlib.suppress(Exception):\n    BODY",
    "exit stack": """
        import contextlib
        with contextlib.ExitStack() as stack:
            stack.push(lambda *_: True)
            BODY""",
    "manager": """
        import contextlib
        @contextlib.contextmanager
        def quietly():
            try:
                yield
            except Exception:
                pass
        with quietly():
            BODY""",
    "wrapper": """
        def quietly(function):
            def wrapped():
                try:
                    function()
                except Exception:
                    pass
            return wrapped
        @quietly
        def attempt():
            BODY
        attempt()""",
    "manager as decorator": """
        import contextlib
        class Quietly(contextlib.suppress, contextlib.ContextDecorator):
            pass
        @Quietly(Exception)
        def attempt():
            BODY
        attempt()""",
    "finaliser": "class Once:\n    def __del__(self):\n        BODY\nOnce()",
    "on Linux": 'if sys.platform == "linux":\n    BODY',
    "on Windows": 'if os.name == "nt":\n    BODY',
    "undecided, true": "if os.getpid() > 0:\n    BODY",
    "undecided, false": "if os.getpid() < 0:\n    BODY",
}


class Parts:
    """The native files that every package is made of, compiled once."""

    def __init__(self, root):
        build, uses = Builder(root), "int dep(void); int use(void) { return dep(); }"
        self.dep = build.library("libdep.so.1", "int dep(void) { return 1; }")
        self.core = build.library("libcore.so.1", uses, needs=[self.dep], runpath="$ORIGIN")
        self.linked = build.extension("linked/_ext", uses, needs=[self.dep])
        self.unlinked = build.extension("unlinked/_ext", uses)


class Package:
    """A venv that holds `pkg`. It preloads libdep for an extension, or opens libcore, which
    needs libdep. Sometimes libdep is gone."""

    def __init__(self, build, parts, seed):
        self._build, self._chance = build, random.Random(seed)
        chance = self._chance
        self.ways = []
        self._site = f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
        self.python = self._venv()
        extension = chance.choice([parts.linked, parts.linked, parts.unlinked, None])
        top = chance.choice(["pkg", "vendor"]) if extension else "pkg"
        stem = "dep" if extension else "core"
        files = {f"pkg/_ext{SUFFIX}": extension} if extension else {}
        files |= {} if extension else {"pkg/libs/libcore.so.1": parts.core}
        files |= {f"{top}/libs/libdep.so.1": parts.dep} if chance.random() < 0.6 else {}

        steps = [f"{self._pick(FIND)}\n{self._pick(OPEN)}"]
        steps += [self._pick(IMPORT)] if extension else []
        source = _HEAD + "\n".join(map(self._surrounded, steps))
        words = {"TOP": top, "STEM": stem, "MAGIC": f"lib{stem}.so.1"[::-1]}
        words["MODE"] = chance.choice(["ctypes.RTLD_GLOBAL"] * 3 + ["ctypes.RTLD_LOCAL"])
        for word, value in words.items():
            source = source.replace(word, value)
        self.source = source
        sources = {"pkg/__init__.py": source, "vendor/__init__.py": "", "tool.py": _TOOL}
        sources["pkg/settings.json"] = f'{{"library": "/../{top}/libs/lib{stem}.so.1"}}'
        sources |= {"pkg/_helper.py": _HELPER} if "_helper" in source else {}
        sources |= {"pkg/_lazy.py": _LAZY} if "_lazy" in source else {}
        sources |= {"pkg/_compiled.pyc": _bytecode()} if "_compiled" in source else {}
        self._install(sources, files)

    def _pick(self, ways):
        self.ways.append(self._chance.choice(list(ways)))
        return textwrap.dedent(ways[self.ways[-1]]).strip()

    def _surrounded(self, code):
        for ways in self._chance.sample([PLACE, GUARD], self._chance.choice([0, 1, 1, 2])):
            before, after = self._pick(ways).split("BODY")
            code = before + code.replace("\n", "\n" + before.rpartition("\n")[2]) + after
        return code

    def _venv(self):
        real = Path(sys.executable).resolve()
        self._build.write("pyvenv.cfg", f"home = {real.parent}\n")
        (self._build.root / "bin").mkdir()
        (self._build.root / "bin/python").symlink_to(real)
        return self._build.root / "bin/python"

    def _install(self, sources, files):
        for path, text in sources.items():
            self._build.write(f"{self._site}/{path}", text)
        for path, original in files.items():
            shutil.copy(original, self._build.write(f"{self._site}/{path}"))
        for name in ("pkg", "vendor"):
            owned = [path for path in (*sources, *files) if path.startswith(f"{name}/")]
            self._build.distribution(name, "1.0", owned, site=self._site)


def _bytecode():
    code = compile("import pkg._ext", "_compiled.py", "exec")
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code)
