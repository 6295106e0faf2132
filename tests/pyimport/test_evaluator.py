"""The evaluator alone, over sources on disk and a loader that goes by a file's name."""

import os
import sys
import warnings

import pytest

from gpuprobe.fs.local import LOCAL
from gpuprobe.model import limits
from gpuprobe.pyimport.effects import RTLD_GLOBAL, RTLD_LAZY, RTLD_NOW, Effects, Opened
from gpuprobe.pyimport.finder import Finder
from gpuprobe.pyimport.importer import Importer
from gpuprobe.pyimport.sources import Sources
from gpuprobe.pyimport.state import Startup
from gpuprobe.pyimport.trace import EXHAUSTED

HEAD = "import contextlib, functools, importlib, os, sys\nfrom ctypes import CDLL\n"
HEAD += "maybe = os.getpid()\n"


class ByName(Effects):
    """Refuses a file whose name starts with "bad". A process is the list of what it has opened."""

    def dlopen(self, process, path, imported, mode):
        name = path.rpartition("/")[2]
        return Opened(path, None, (*process, (name, mode)), refused=name.startswith("bad"))


@pytest.fixture
def importer(tmp_path):
    """`pkg` has this source, and `files` lie beside it. `deps` is outside the build."""

    def make(source, files=(), dependencies=None):
        files = {"site/pkg/__init__.py": source, **dict(files)}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(HEAD + text)
        sites = [f"{tmp_path}/site", f"{tmp_path}/deps"]
        effects = ByName(Finder(LOCAL, (".so",)), Sources(LOCAL), None, (f"{sites[0]}/",), [], {})
        startup = Startup((3, 11), "x86_64", {"SET": "yes"}, sites, sites)
        return Importer(effects, startup, (), {} if dependencies is None else dependencies)

    return make


def loads(trace):
    """Each file's name, with `!` if it is required, `~` if attempted and `?` if optional."""
    marks = {"REQUIRED": "!", "ATTEMPTED": "~", "OPTIONAL": "?"}
    roles = trace.roles(trace.attempts).items()
    return " ".join(each.path.rpartition("/")[2] + marks[role.level.name] for each, role in roles)


@pytest.mark.parametrize(
    "expression",
    [
        "'lib' + 'a' + '.so'",
        "f'lib{\"a\"}.so'",
        "'lib%s.so.%d' % ('a', 1 + 1)",
        "'lib{}.so'.format('A'.lower())",
        "['x', 'liba.so'][-1]",
        "{'linux': 'liba.so'}[sys.platform]",
        "'liba.so' if sys.version_info >= (3, 9) else 'old'",
        "os.environ.get('UNSET') or os.getenv('SET') + '.so'",
        "[name + '.so' for name in ('a', 'b') if name != 'a'][0]",
        "(lambda stem, end='.so': stem + end)('a')",
        "os.path.basename(os.path.join('/x', 'y', '..', 'liba.so'))",
        r"'a\d' + r'\d' + '\\d' + '\\\d' + '\x41'",
        "'a 1if b' if 1else ''",
    ],
)
def test_an_expression_has_the_value_that_python_gives_it(importer, monkeypatch, expression):
    monkeypatch.setenv("SET", "yes")
    monkeypatch.delenv("UNSET", raising=False)
    with warnings.catch_warnings(action="ignore"):
        expected = eval(expression, {"os": os, "sys": sys})

    with warnings.catch_warnings(action="error"):
        trace = importer(f"CDLL({expression})").follow(["pkg"])

    assert [each.path for each in trace.attempts] == [expected]
    assert not trace.caveats


PROGRAMS = {
    "CDLL('a'); CDLL('b')": "a! b!",
    "if sys.platform == 'win32': CDLL('a')\nelif os.name == 'posix': CDLL('b')": "b!",
    "if maybe: CDLL('a')\nCDLL('b')": "a? b!",
    "if maybe: CDLL('a')\nelse: CDLL('a')": "a! a!",
    "if maybe: raise OSError\nCDLL('a')": "a!",
    "for n in ('a', 'b', 'c'):\n CDLL(n)\n if n == 'b': break\nelse: CDLL('d')": "a! b!",
    "n = 0\nwhile n < 2:\n CDLL(f'a{n}')\n n += 1": "a0! a1!",
    "match sys.platform:\n case 'darwin': CDLL('a')\n case _: CDLL('b')": "b!",
    "def f(): CDLL('a')": "",
    "def f():\n if maybe: return\n CDLL('a')\nf(); CDLL('b')": "a? b!",
    "def f():\n global n\n n = 'b'\nn = 'a'; f(); CDLL(n)": "b!",
    "def f(n):\n def g(): CDLL(n)\n return g\nf('a')()": "a!",
    "functools.partial(CDLL, 'a')()": "a!",
    "class A:\n def go(s): CDLL(s.n)\nclass B(A):\n def __init__(s): s.n = 'a'\nB().go()": "a!",
    "try: CDLL('bad'); CDLL('a')\nexcept OSError: CDLL('b')\nfinally: CDLL('c')": "bad~ b! c!",
    "try: CDLL('bad')\nexcept ImportError: pass": "bad!",
    "try: CDLL('bad')\nexcept OSError: raise ImportError('no')": "bad!",
    "try: import absent\nexcept ImportError: CDLL('a')\nelse: CDLL('b')": "a!",
    "with contextlib.suppress(OSError): CDLL('bad')\nCDLL('a')": "bad~ a!",
    "@contextlib.contextmanager\ndef quiet():\n try: yield\n except OSError: pass\n"
    "with quiet(): CDLL('bad')": "bad~",
    "x = f'\\N{DEGREE SIGN}'; CDLL('a')": "a!",
}


@pytest.mark.parametrize(("source", "expected"), PROGRAMS.items())
def test_what_a_program_loads_and_how_surely(importer, source, expected):
    trace = importer(source).follow(["pkg"])

    assert (loads(trace), trace.caveats) == (expected, ())


def test_each_module_runs_once_and_in_order(importer):
    files = {
        "site/pkg/one.py": "import pkg\nfrom . import _C\nNAME = 'b'",
        "site/pkg/two.py": "CDLL('a')",
        "site/pkg/_C.so": "",
    }
    source = "from .one import NAME\nimport pkg.one, absent\n"
    source += "if maybe: importlib.import_module('.two', __name__)\nCDLL(NAME)"

    trace = importer(source, files).follow(["pkg"])

    assert (loads(trace), trace.absent) == ("_C.so! a? b!", {"absent"})


def test_modes_reach_the_loader(importer):
    source = "CDLL('a', os.RTLD_GLOBAL)\nfrom . import _A\n"
    source += "sys.setdlopenflags(os.RTLD_LAZY)\nfrom . import _B"

    trace = importer(source, {"site/pkg/_A.so": "", "site/pkg/_B.so": ""}).follow(["pkg"])

    assert trace.process == (("a", RTLD_GLOBAL), ("_A.so", RTLD_NOW), ("_B.so", RTLD_LAZY))


def test_a_trace_ends_when_it_has_shown_enough(importer):
    trace = importer("CDLL('a'); CDLL('b')").follow(["pkg"], lambda _: True)

    assert (loads(trace), trace.stopped) == ("a!", True)


def test_no_fork_sees_what_another_changed(importer):
    source = "names = ['a']\nalias = names\nclass C: pass\nbox = C()\nbox.name = 'b'"
    reads = "import pkg\nfor n in pkg.alias: CDLL(n)\nCDLL(pkg.box.name)\n"
    reads += "CDLL(os.getenv('SET'))"
    writes = "import pkg\npkg.names.append('x')\npkg.box.name = 'y'\nos.environ['SET'] = 'z'"
    parent = importer(source, {"site/reads.py": reads, "site/writes.py": writes})
    parent.follow(["pkg"])

    assert loads(parent.fork().follow(["writes", "reads"])) == "a! x! y! z!"
    assert loads(parent.fork().follow(["reads"])) == "a! b! yes!"
    assert not parent.trace.attempts


def test_no_build_sees_what_another_did_to_a_shared_dependency(importer):
    files, shared = {"deps/dep.py": "CDLL('a')\nnames = ['b']"}, {}
    source = "import dep\ndep.names.append('c')\nfor n in dep.names: CDLL(n)"

    traces = [importer(source, files, shared).follow(["pkg"]) for _ in range(3)]

    assert [loads(each) for each in traces] == ["a! b! c!"] * 3
    assert traces[0].attempts[0].module is traces[2].attempts[0].module


def test_deep_sources_are_followed_within_the_recursion_limit(importer, monkeypatch):
    monkeypatch.delattr(sys, "setrecursionlimit")
    files = {f"site/m{n}.py": f"try:\n if 1: import m{n + 1}\nfinally: pass" for n in range(100)}
    files["site/m100.py"] = "if 0: pass\n" + "elif 0: pass\n" * 400 + "else: CDLL('a')"

    trace = importer("import m0", files).follow(["pkg"])

    assert (loads(trace), trace.caveats) == ("a!", ())


def test_a_source_that_is_too_much_says_so(importer, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_STEPS", 2000)

    trace = importer("CDLL('a')\n" + "x = 1\n" * 2000 + "CDLL('b')").follow(["pkg"])

    assert (loads(trace), trace.caveats) == ("a!", (EXHAUSTED,))


def test_a_source_that_does_not_parse_proves_nothing_and_says_so(importer):
    source = "if 1:\n import other\n print 'Python 2'\nCDLL('b')"

    trace = importer(source, {"site/other.py": "CDLL('a')"}).follow(["pkg"])

    assert loads(trace) == "a? b!"
    assert [each.path.rpartition("/site/")[2] for each in trace.caveats] == ["pkg/__init__.py"]
