"""Tells saved requirements and lists of requirements from a build."""

from gpuprobe.fs.local import LOCAL

_BEFORE_JSON = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"


def is_saved(path: str) -> bool:
    """Whether it is meant as JSON: by its first character, or by its name if it is damaged."""
    head = LOCAL.read_bytes(path, 256)
    if head is None or head.startswith(b"\x7fELF"):
        return False
    return path.lower().endswith(".json") or head.lstrip(_BEFORE_JSON).startswith(b"{")


def is_list(path: str) -> bool:
    """Whether it is named like a requirements file of pip's, or a lock file that uv reads."""
    name = path.rpartition("/")[2].lower()
    lock = name == "uv.lock" or (name.startswith("pylock.") and name.endswith(".toml"))
    named = lock or name.endswith((".txt", ".in"))
    return named and LOCAL.read_bytes(path, 4) not in (None, b"\x7fELF")
