"""Addresses and command lines as they may be shown."""

import re

_ADDRESS = re.compile(r"(?i)\b(?!file:)([a-z][a-z0-9+]*://)(?:\S*@)?([\w.:\[\]-]*)[^\s`'\")]*")
_LOGIN = re.compile(r"[^\s`'\":]+:[^\s@]+@")
_NAME = r"[\w.-]*(?:token|secret|passw(?:or)?d|key|credentials?)"
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|\S)+"""
_NAMED = (
    rf"((?<![\w.-]){_NAME}\w*=|(?<!\S)--{_NAME} ){_VALUE}",
    rf"""((?<![\w.-])(?:{_NAME}|authorization): ?)[^"']+""",
    r"((?<!\S)(?:-u|--user)[ =])\S+:\S+",
)
_LONGEST_COMMAND = 2000


def without_secrets(text: str) -> str:
    """Of each address only the scheme and the host are left: any other part may be a secret."""
    return _LOGIN.sub("", _ADDRESS.sub(r"\1\2", text))


def without_login(address: str) -> str:
    return re.sub(r"(?<=://).*@", "", address.partition("?")[0])


def shown_command(command: str) -> str:
    """On one line, without addresses' secrets and the values that are named like one."""
    text = " ".join(command.split())
    if len(text) > _LONGEST_COMMAND:  # Half of a login would not be recognised.
        text = f"{text[:_LONGEST_COMMAND].rpartition(' ')[0]} ..."
    text = without_secrets(text)
    for pattern in _NAMED:
        text = re.sub(pattern, r"\1...", text, flags=re.IGNORECASE)
    return text
