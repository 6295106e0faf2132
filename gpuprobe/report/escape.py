"""Scanned names stay text: no terminal escape, markup or workflow command gets through."""

import re

_MARKUP = r"[\\`*\[\]<>|~&$!]|(?<![0-9A-Za-z])_|_(?![0-9A-Za-z])"


def plain(text: str) -> str:
    """One line that is safe on a terminal and in a CI log: what is not printable is spelled out.

    A byte that is not UTF-8 shows as `\\xff`.
    """
    if not text.isprintable():
        text = "".join(char if char.isprintable() else spelled(char) for char in text)
    # CI runners obey `::command::` at the start of a line, and `##[command]` anywhere in it.
    if text.lstrip().startswith("::"):
        text = text.replace(":", r"\x3a", 1)
    return text.replace("##[", r"##\x5b").replace("##vso[", r"##vso\x5b")


def spelled(char: str) -> str:
    if "\udc80" <= char <= "\udcff":
        return f"\\x{ord(char) & 0xFF:02x}"
    return char.encode("unicode_escape").decode()


def markdown(text: str) -> str:
    """Running text in Markdown, in a table cell too."""
    text = re.sub(_MARKUP, r"\\\g<0>", plain(text))
    # GitHub makes links of addresses, mentions and issue numbers, whatever is escaped in them.
    text = re.sub(r"(?i)(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", "&#8203;", text)
    return re.sub(r"^(\s*[0-9]*)([-+#=]|[.)](?=\s|$))", r"\1\\\2", text)


def code_span(text: str, *, in_table: bool = False) -> str:
    """A name in Markdown's backticks."""
    text = plain(text) or " "
    if in_table:
        text = text.replace("|", r"\|")
    ticks = _fence(text, 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def code_block(text: str) -> str:
    """Lines that are already `plain`, in a fence that they cannot close."""
    ticks = _fence(text, 3)
    return f"{ticks}text\n{text.rstrip()}\n{ticks}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
