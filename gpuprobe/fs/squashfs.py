"""A squashfs image, read by squashfs-tools.

`unsquashfs -pf` writes a list of the files and then their contents as one stream, so that it
creates no file, link or device of the image's choosing.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from stat import S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG

from gpuprobe.fs.base import Blob
from gpuprobe.fs.layers import LayerFS
from gpuprobe.fs.scratch import BLOCK, Scratch, Spooled
from gpuprobe.fs.tar import HARD_LINK, Member
from gpuprobe.model import limits
from gpuprobe.model.errors import InputError, LimitError

_DATA = b"#\n# START OF DATA - DO NOT MODIFY\n#\n"
_NAME = rb"(?:[^\\ \0]|\\[^\0])++"
_ENTRY = re.compile(
    rb"(%b) (?:L (.+?)|x [^\n]*|([DRSCBI]) -?\d+ ([0-7]{1,6}) \d+ \d+ ?([^\n]*))\n" % _NAME, re.S
)
_PLACE = re.compile(rb"(\d{1,19}) (\d{1,19})")
_TYPES = {b"D": S_IFDIR, b"R": S_IFREG, b"S": S_IFLNK, b"C": S_IFCHR, b"B": S_IFBLK, b"I": S_IFIFO}
_NEEDED = "needs unsquashfs 4.5 or newer; install squashfs-tools"


def read_squashfs(path: str, offset: int, scratch: Scratch) -> LayerFS:
    """The file system that starts at `offset` of a file. Raises `InputError`."""
    if not (program := shutil.which("unsquashfs")):
        raise InputError(_NEEDED)
    quiet = ("-quiet", "-no-progress", "-no-xattrs", "-data-queue", "64", "-frag-queue", "64")
    command = (program, *quiet, "-offset", str(offset), "-pf", "/dev/stdout", os.path.abspath(path))
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as child,
    ):
        assert child.stdout
        try:
            stream = Spooled(child.stdout.read, scratch)
            members = listed(stream)
            scratch.allow(sum(each.size for each in members or ()))
            stream.finish()
        except BaseException:
            child.kill()
            raise
        if child.wait() or members is None:
            errors.seek(0)
            said = errors.read(1 << 16).decode(errors="replace").strip().splitlines()
            if any(line.startswith("SYNTAX") for line in said):
                raise InputError(_NEEDED)
            why = "; ".join(said[:2])[:300] or "unsquashfs failed"
            raise InputError(f"its squashfs is cut short or damaged ({why})")
    return mounted(members, stream)


def mounted(members: list[Member], stream: Blob) -> LayerFS:
    if any(each.offset + each.size > stream.size for each in members if each.size):
        raise InputError("its squashfs is cut short")
    fs = LayerFS()
    fs.add(members, stream, whiteouts=False)
    return fs


def listed(stream: Blob) -> list[Member] | None:
    """The members that the stream starts with; None where their list has no end."""
    text = bytearray()
    while (end := text.find(_DATA, max(0, len(text) - BLOCK - len(_DATA)))) < 0:
        if len(text) > limits.FILES * 256:
            raise LimitError(f"holds more files than the limit, {limits.FILES:,}")
        if not (block := stream.read(len(text), BLOCK)):
            return None
        text += block
    return list(_members(bytes(text[:end]), end + len(_DATA)))


def _members(text: bytes, start: int) -> Iterator[Member]:
    at, kind = 0, None
    while at < len(text):
        if not (found := _ENTRY.match(text, at)):
            raise InputError(f"unsquashfs lists what is not understood: {text[at : at + 80]!r}")
        # A new line is never escaped, so the rest of a link's target runs into the next name.
        name = _unescaped(found[1].rpartition(b"\n")[2] if kind == b"S" else found[1])
        at, (linked, kind, permissions, rest) = found.end(), found.groups()[1:]
        if linked:
            yield Member(name, HARD_LINK, link=_unescaped(linked))
        elif kind:
            mode = _TYPES[kind] | int(permissions, 8) & 0o7777
            place = _PLACE.match(rest) if kind == b"R" else None
            if place and (size := int(place[1])):
                yield Member(name, mode, size, start + int(place[2]))
            else:  # The offset tells it from every other file.
                yield Member(name, mode, 0, at, os.fsdecode(rest))


def _unescaped(name: bytes) -> str:
    return os.fsdecode(re.sub(rb"(?s)\\(.)", rb"\1", name) if b"\\" in name else name)
