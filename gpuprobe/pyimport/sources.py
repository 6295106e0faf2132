"""A package's files, read on demand and once in a run."""

from __future__ import annotations

import fnmatch
import os
import re
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.elf import soname
from gpuprobe.fs.base import FileSystem
from gpuprobe.model import limits
from gpuprobe.model.importance import Caveat

if TYPE_CHECKING:
    from gpuprobe.pyimport.outline import Outline

_NOT_THE_PRODUCT = (
    r"(?:^|/)(?:_?tests?|testing|examples?|benchmarks?)/"
    r"|(?:^|/)(?:test_[^/]*|[^/]*_test|conftest|setup)\.py$"
)
_IMPORTED = rb"(?:\b(?:from|import) +|, |import_module\([\"'])([A-Za-z_]\w*)(?=[. ,\"'\r\n]|$)"
_OPENERS = (b"CDLL", b"cdll", b"PyDLL", b"dlopen", b"load_library")
# A line as far as the start of its comment.
_COMMENT = rb"""(?:[^'"#]|"[^"]*+"|'[^']*+')*+#"""
_LISTS = rb"\b(?:i?glob|rglob|listdir|scandir|iterdir|walk)\("
_QUOTED_LIBRARY = (b'"lib', b"'lib", b"/lib")
_CODE = ("import ", "import\t")
_MOST_KEPT = 64 << 20
_LONGEST_LINE = 1000


class Contents(NamedTuple):
    """The Python sources and the shared objects of a package."""

    sources: tuple[str, ...]
    libraries: tuple[str, ...]


def is_test(path: str, site: str) -> bool:
    return (
        re.search(_NOT_THE_PRODUCT, path[len(site) + 1 :].partition("/")[2] or path[len(site) :])
        is not None
    )


class Sources:
    """Reads, searches and outlines the sources of packages."""

    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs
        self._contents: dict[tuple[str, str], Contents] = {}
        self._searches: dict[tuple[str, str, bytes], list[str]] = {}
        self._last: tuple[str, str] | None = None
        self._kept: list[tuple[str, bytes]] | None = None
        self._strings: dict[tuple[str, str], frozenset[str]] = {}
        self._dotted: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        self._outlines: dict[str, Outline] = {}
        self._startup: dict[str, list[tuple[str, Outline]]] = {}
        self._naming: dict[tuple[str, str, str], list[str]] = {}
        self._quoting: dict[tuple[str, str], list[tuple[str, bytes]]] = {}
        self._opening: dict[tuple[str, str], list[tuple[str, bytes | None]]] = {}
        self._unread: dict[str, str] = {}
        self._caveats: dict[tuple[str, str], tuple[Caveat, ...]] = {}
        self._read_before: set[str] = set()

    def read_caveats(self, path: str) -> tuple[Caveat, ...]:
        """Why a source cannot be read in full, if it cannot."""
        if path not in self._read_before:
            self._read(path)
        return (Caveat(path, f"the source {self._unread[path]}"),) if path in self._unread else ()

    def search_caveats(self, site: str, package: str) -> tuple[Caveat, ...]:
        """What a text search of a package, such as `naming` or `importing`, cannot see."""
        if (site, package) not in self._caveats:
            paths = self.contents(site, package).sources
            doubtful = (p for p in paths if p in self._unread or p not in self._read_before)
            found = (c for p in doubtful if not is_test(p, site) for c in self.read_caveats(p))
            self._caveats[site, package] = tuple(found)
        return self._caveats[site, package]

    def outline(self, path: str) -> Outline:
        from gpuprobe.pyimport.outline import Outline

        if path not in self._outlines:
            self._outlines[path] = Outline(self._read(path).decode("utf-8-sig", "replace"))
        return self._outlines[path]

    def startup_code(self, site: str) -> list[tuple[str, Outline]]:
        """The `.pth` files that have lines of code, each with just those."""
        from gpuprobe.pyimport.outline import Outline

        if site not in self._startup:
            self._startup[site] = []
            for name in (n for n in self._fs.names(site) if n.endswith(".pth") and n[0] != "."):
                text = (self._fs.read_text(path := f"{site}/{name}") or "").removeprefix("\ufeff")
                lines = [each if each.startswith(_CODE) else "" for each in text.splitlines()]
                self._startup[site] += [(path, Outline("\n".join(lines)))] if any(lines) else []
        return self._startup[site]

    def contents(self, site: str, package: str) -> Contents:
        """Of a top-level package. What lies in `site` itself counts as one package."""
        if (site, package) not in self._contents:
            top = f"{site}/{package}"
            deep = self._fs.is_dir(top)
            paths = list(_files(self._fs, top if deep else site, deep))
            sources = (path for path in paths if path.endswith(".py"))
            libraries = (path for path in paths if ".so" in path.rpartition("/")[2])
            self._contents[site, package] = Contents(tuple(sources), tuple(libraries))
        return self._contents[site, package]

    def library_strings(self, site: str, package: str) -> frozenset[str]:
        """The library names that a package's `__init__.py`, or a lone module, spells out."""
        if (site, package) not in self._strings:
            text = self._read(f"{site}/{package}/__init__.py") or self._read(f"{site}/{package}.py")
            ends = _outside_comments(rb"\.so[.\d]*(?=[\"'])", text)
            lines = (text[max(end.start() - 255, 0) : end.end()] for end in ends)
            names = (re.split(rb"[\"'/]", line)[-1] for line in lines)
            self._strings[site, package] = frozenset(map(os.fsdecode, names))
        return self._strings[site, package]

    def is_named(self, site: str, package: str, library: str) -> bool:
        return bool(self.naming(site, package, library))

    def naming(self, site: str, package: str, library: str) -> list[str]:
        """The sources, tests apart, in which a library's file name or stem is a string."""
        key = (site, package, library.rpartition("/")[2].partition(".")[0])
        if key not in self._naming:
            self._naming[key] = self._with_stem(site, package, os.fsencode(key[2]))
        return list(self._naming[key])

    def _with_stem(self, site: str, package: str, stem: bytes) -> list[str]:
        # Or the start of one, as in f"libbitsandbytes_cuda{version}.so".
        family = re.sub(rb"\d.*", b"", stem)
        family = family if len(family) > 6 else stem
        starts = [family[: at.end()] for at in re.finditer(rb"_", family) if at.end() > 6][:4]
        word = min([family, *starts], key=len)
        texts = (
            self._quoting_libraries(site, package)
            if word[:3] == b"lib"
            else self._texts(site, package)
        )
        if not (holding := [(path, text) for path, text in texts if word in text]):
            return []
        whole = rb"%b(?:[\"']|\.so|[{%%.]\S{0,200}[\"'])" % re.escape(stem)
        forms = [whole, re.escape(family) + rb"[{%\"'*]", *(re.escape(s) + b"[{%]" for s in starts)]
        string = rb"[\"'/](?:%b)" % b"|".join(forms)
        return [path for path, text in holding if _in_code(string, text)]

    def _quoting_libraries(self, site: str, package: str) -> list[tuple[str, bytes]]:
        """The few sources in which a string or a part of a path starts with "lib"."""
        if (site, package) not in self._quoting:
            texts = ((path, text) for path, text in self._texts(site, package) if b"lib" in text)
            self._quoting[site, package] = [
                e for e in texts if any(map(e[1].__contains__, _QUOTED_LIBRARY))
            ]
        return self._quoting[site, package]

    def composing(self, site: str, package: str, library: str) -> list[str]:
        """The sources that open libraries, and may put this one's name together or list it."""
        core = os.fsencode(soname.stem(library).removeprefix("lib"))
        if (site, package) not in self._opening:
            paths = {p for word in _OPENERS for p in self._searching(site, package, word, word)}
            texts = ((path, self._read(path)) for path in sorted(paths))
            # One that lists a folder may open any library, so its text is of no more use.
            self._opening[site, package] = [
                (p, None if _in_code(_LISTS, t) else t) for p, t in texts
            ]
        return [
            path
            for path, text in self._opening[site, package]
            if text is None
            or (core in text and _in_code(rb"[\"']%b[\"'.]" % re.escape(core), text))
        ]

    def has_imports(self, site: str, package: str) -> bool:
        """False for a package that only holds files, and so opens none of them."""
        return bool(self._searching(site, package, b"import ", b"import "))

    def importing(
        self, site: str, package: str, extension: str, by_string: bool = True
    ) -> list[str]:
        """The sources, tests apart, that may import an extension module."""
        stem = os.fsencode(os.path.basename(extension).partition(".")[0])
        name = rb"(?<![\w])%b(?![\w])" % re.escape(stem)
        statement = rb"(?m)^[ \t]*(?:(?:from|import) [^\n#]*%b|%b[ \w]*,?$)" % (name, name)
        string = rb"|[\"'.]%b[\"']" % name if by_string else b""
        return self._searching(site, package, stem, statement + string)

    def may_import_from(self, sites: Sequence[str], own: tuple[str, ...], module: str) -> bool:
        """Whether a module's package has an import of any name that lies outside `own`."""
        top = module.partition(".")[0]
        inside = [site for site in sites if f"{site}/".startswith(own)]
        if not inside:
            return True
        imported = {
            os.fsdecode(name)
            for site in inside
            for _, text in self._texts(site, top)
            for name in re.findall(_IMPORTED, text)
        }
        names = imported - sys.stdlib_module_names - {top}
        outside = (site for site in sites if site not in inside)
        return any(e.partition(".")[0] in names for site in outside for e in self._fs.names(site))

    def matching(
        self, words: Iterable[str], site: str, package: str, gone: Iterable[str] = ()
    ) -> list[str]:
        """The package's libraries that these strings may name, by file name, stem or pattern."""
        libraries = [*self.contents(site, package).libraries]
        libraries += [path for path in gone if path.startswith(f"{site}/{package}/")]
        found: dict[str, None] = {}
        for word in words:
            pattern = word.rpartition("/")[2]
            if len(re.sub(r"^lib|\.so.*|[*.]", "", pattern)) < 2 and not pattern.endswith("*.so"):
                continue
            for path in libraries:
                name = path.rpartition("/")[2]
                if any(
                    fnmatch.fnmatchcase(each, pattern) for each in (name, name.partition(".")[0])
                ):
                    found[path] = None
        return list(found)

    def dotted_names(self, path: str, packages: Iterable[str]) -> list[str]:
        """The strings in a native file that may name a module of these packages."""
        key = (path, tuple(packages))
        if key not in self._dotted:
            data = self._fs.read_bytes(path) or b""
            patterns = (
                re.escape(os.fsencode(each)) + rb"(?:\.[\w.]{1,200})?(?=\0)" for each in key[1]
            )
            found = (name for pattern in patterns for name in re.findall(pattern, data))
            self._dotted[key] = list(dict.fromkeys(map(os.fsdecode, found)))
        return self._dotted[key]

    def _searching(self, site: str, package: str, word: bytes, pattern: bytes) -> list[str]:
        """The sources that match `pattern`, which holds `word`."""
        key = (site, package, pattern)
        if key not in self._searches:
            texts = self._texts(site, package)
            self._searches[key] = [p for p, t in texts if word in t and _in_code(pattern, t)]
        return list(self._searches[key])

    def _texts(self, site: str, package: str) -> Iterable[tuple[str, bytes]]:
        """The last package that is asked for a second time is kept, up to a size."""
        if self._last != (site, package):
            self._last, self._kept = (site, package), None
            return self._read_texts(site, package)
        if self._kept is None:
            self._kept, room = [], _MOST_KEPT
            for path, text in self._read_texts(site, package):
                if (room := room - len(text)) < 0:
                    self._last = None
                    return self._read_texts(site, package)
                self._kept.append((path, text))
        return self._kept

    def _read_texts(self, site: str, package: str) -> Iterator[tuple[str, bytes]]:
        for path in self.contents(site, package).sources:
            if not is_test(path, site):
                yield path, self._read(path)

    def _read(self, path: str) -> bytes:
        self._read_before.add(path)
        try:
            data = self._fs.read(path, limits.SOURCE_BYTES + 1)
        except OSError as error:
            if self._fs.is_dir(path):
                self._unread[path] = "is a folder"
            elif self._fs.exists(path) and not self._fs.is_file(path):
                self._unread[path] = "is a pipe, socket or device"
            elif self._fs.lexists(path):
                self._unread[path] = f"cannot be read: {error.strerror}"
            return b""
        if len(data) > limits.SOURCE_BYTES:
            self._unread[path] = f"is larger than the limit, {limits.SOURCE_BYTES >> 20} MiB"
        return data[: limits.SOURCE_BYTES]


def _outside_comments(pattern: bytes, text: bytes) -> Iterator[re.Match[bytes]]:
    for found in re.finditer(pattern, text):
        end = found.end()
        line = text[max(end - _LONGEST_LINE, 0) : end].rpartition(b"\n")[2]
        if b"#" not in line or not re.match(_COMMENT, line):
            yield found


def _in_code(pattern: bytes, text: bytes) -> bool:
    return any(_outside_comments(pattern, text))


def _files(fs: FileSystem, top: str, deep: bool) -> Iterator[str]:
    """Sources and shared objects. Links to folders are followed, as `import` follows them."""
    pending = [top]
    seen: set[Hashable] = set()
    while pending and len(seen) < limits.FILES:
        folder = pending.pop()
        if (identity := fs.identity(folder)) in seen:
            continue
        seen.add(identity)
        for name in fs.names(folder):
            path = f"{folder}/{name}"
            if name.endswith(".py") or ".so" in name:
                yield path
            elif deep and name not in ("__pycache__", "include") and fs.is_dir(path):
                pending.append(path)
