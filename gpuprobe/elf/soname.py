"""The parts of a library's name."""


def stem(name: str) -> str:
    """`libcudart` for libcudart.so.12, and for a path to it."""
    return name.rpartition("/")[2].partition(".so")[0]
