"""Which ROCm release a file shows that it was built with."""

import re
from collections.abc import Iterable

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.gpu import libraries
from gpuprobe.model.version import Version
from gpuprobe.tables import table

_RELEASE = r"([0-9]{1,2}\.[0-9]{1,2})"
_COMMENT_BYTES = 4096


def of_compiler(elf: ElfFile) -> Version | None:
    """AMD's clang names its release in `.comment`, up to 7.2."""
    try:
        section = elf.sections.get(".comment")
        size = min(section.size, _COMMENT_BYTES) if section else 0
        comment = elf.source.read(section.offset, size) if section else b""
    except BadElfError:
        return None
    return _first(rf"AMD clang [^\0]* roc-{_RELEASE}", [comment.decode("latin-1")])


def of_folders(folders: Iterable[str]) -> Version | None:
    """/opt/rocm-6.4.4/lib, /opt/rocm/core-7.14/lib, or nixpkgs' clr."""
    return _first(rf"(?:/opt/rocm(?:/core)?|/nix/store/\w+-clr)-{_RELEASE}", folders)


def of_runtime_file(real_path: str) -> Version | None:
    """libamdhip64.so.6.3.42134-9a63ab0. A wheel's copy has no such name."""
    return _first(rf"libamdhip64[^/]*\.so\.{_RELEASE}\.[^/]*$", [real_path])


def of_sonames(names: Iterable[str]) -> Version | None:
    """The major that these libraries belong to."""
    listed = table("gpu/libraries.toml")["rocm_majors"]
    for name in names:
        number, stem = libraries.number(name), libraries.stem(name)
        major = number and (number.major if stem == "libamdhip64" else listed.get(name))
        if major:
            return Version(str(major))
    return None


def _first(pattern: str, texts: Iterable[str]) -> Version | None:
    matches = (re.search(pattern, text) for text in texts)
    return next((Version(match[1]) for match in matches if match), None)
