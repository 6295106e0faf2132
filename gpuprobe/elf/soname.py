"""The parts of a library's name."""

import re

_LIBRARY = re.compile(r".*\.so(?:\.[^/]*\d[^/]*)?")
_LONGEST_NAME = 255


def is_library_name(name: str) -> bool:
    """libfoo.so and libfoo.so.1, but not libfoo.so.1-gdb.py or a separate debug file."""
    return (
        ".so" in name
        and _LIBRARY.fullmatch(name[-_LONGEST_NAME:]) is not None
        and not name.endswith((".py", ".pyc", ".debug", ".hmac", ".sig", ".txt", ".gz", ".json"))
    )


def stem(name: str) -> str:
    """`libcudart` for libcudart.so.12, and for a path to it."""
    return name.rpartition("/")[2].partition(".so")[0]
