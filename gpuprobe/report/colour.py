"""Colour on a terminal."""

_SGR = {
    "error": "1;31",
    "fail": "1;31",
    "unchecked": "1;33",
    "warning": "1;33",
    "note": "1;36",
    "pass": "1;32",
    "bold": "1",
    "dim": "2",
}


def paint(text: str, style: str, colour: bool) -> str:
    """`style` is a severity, a verdict, "bold" or "dim". `text` is already escaped."""
    return f"\x1b[{_SGR[style]}m{text}\x1b[0m" if colour and style and text else text
