"""Addresses as they may be shown: a secret can be in the user, the path or the query."""

import re

_ADDRESS = re.compile(r"(?i)\b(?!file:)([a-z][a-z0-9+]*://)(?:\S*@)?([\w.:\[\]-]*)[^\s`'\")]*")
_LOGIN = re.compile(r"[^\s`'\":]+:[^\s@]+@")


def without_secrets(text: str) -> str:
    """Of each address only the scheme and the host are left."""
    return _LOGIN.sub("", _ADDRESS.sub(r"\1\2", text))


def without_login(address: str) -> str:
    return re.sub(r"(?<=://).*@", "", address.partition("?")[0])
