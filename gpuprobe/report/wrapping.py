"""Breaks text between words, and never inside a command.

What is too long for any line overflows it. A terminal then folds it without adding a new line, so
that it can still be copied.
"""

import re
from collections.abc import Collection, Iterator

# Commands in running text. Help, advice and saved requirements have no record of theirs.
_STARTS = (
    r"(?:sudo )?(?:\S*python[\d.]* -m pip|uv pip|pip|conda|mamba|micromamba|apt-get|dnf)"
    r" (?:install|uninstall|update|remove)\b",
    r"(?:patchelf|nix-store|ln) -",
    r"(?:git lfs|auditwheel repair)\b",
    r"gpuprobe (?:check|fix|imports|tree|why|explain|host|requires|diff|report)\b",
)
_ARGUMENTS = r"(?:(?<= )'[^']*'|[^,;:()`]|[,;:](?! ))*"
_PATCH = r'\(f=.{1,4096}? "\$f"\)'
_COMMAND = rf"{_PATCH}|(?<![^ (])(?:{'|'.join(_STARTS)}){_ARGUMENTS}(?<! )"
_PIECES = (
    r"`[^`]{1,400}`",
    _COMMAND,
    r"(?<![^ (])--[a-z-]+ (?:[A-Z]{2,}|json)\b",
    r"\d (?:s|MiB|GiB)\b",
    r"(?:→|=>) ",
    r"[^ ]",
)
_WORD = re.compile(rf"( *)((?:{'|'.join(_PIECES)})+)")
# No one reads more, and scanned names could make the search for commands slow.
_LONGEST = 8000


def cells(text: str) -> int:
    """The columns that `text` takes on a terminal."""
    if text.replace("→", "").isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def longest_word(text: str) -> int:
    """The least width in which `text` does not overflow."""
    return max(map(cells, wrap(text, 0, 0)))


def wrap(text: str, first: int, rest: int, commands: Collection[str] = ()) -> list[str]:
    """Lines of `first` and then `rest` columns. Each of `commands` gets a line to itself,
    and so does one in running text that overflows."""
    if cells(text) <= first or len(text) > _LONGEST:
        return [text]
    long = [each for each in re.findall(_COMMAND, text) if len(each) > rest]
    long = [each for each in long if not any(each in k or k in each for k in commands)]
    lines: list[str] = []
    for part, is_command in _parts(text, [*commands, *long]):
        lines += [part] if is_command else _fill(part, rest if lines else first, rest)
    return lines or [""]


def _parts(text: str, commands: Collection[str]) -> Iterator[tuple[str, bool]]:
    """The commands, and the text around them without the marks that would spoil a copy."""
    known = "|".join(map(re.escape, sorted(filter(None, commands), key=len, reverse=True)))
    parts = re.split(rf"(?<![^ ])({known})(?:$|[,;]? +(?:# )?)", text) if known else [text]
    return ((part.strip(" "), at % 2 == 1) for at, part in enumerate(parts) if part.strip(" "))


def _fill(text: str, first: int, rest: int) -> Iterator[str]:
    line, room = "", first
    for spaces, word in _WORD.findall(text):
        longer = line + spaces + word if line else word
        # A break is of no use where the word would overflow the next line too.
        if cells(longer) > room and (cells(word) <= rest or cells(line) > room // 2):
            yield line
            longer, room = word, rest
        line = longer
    yield line
