"""The credentials that Docker, Podman or skopeo has saved for a registry."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from gpuprobe.fs.local import LOCAL
from gpuprobe.images.config import Document, field, parse
from gpuprobe.images.stores import naming

HUB = "registry-1.docker.io"
HUB_NAMES = ("docker.io", "https://index.docker.io/v1/", "index.docker.io", HUB)
# The user name with which a credential helper marks an identity token.
_TOKEN_USER = b"<token>"


@dataclass(frozen=True, repr=False)
class Login:
    """A password, or an identity token that is traded for access."""

    basic: str = ""
    """The base64 of `user:password`."""
    refresh_token: str = ""


def saved_login(host: str, repository: str) -> Login | None:
    """A namespace's comes before its host's. Raises `InputError`."""
    hosts, parts = HUB_NAMES if host == HUB else (host,), repository.split("/")
    spaces = ["/".join((hosts[0], *parts[:count])) for count in range(len(parts), 0, -1)]
    for path in _files():
        if data := LOCAL.read_bytes(path):
            with naming(f"needs the credentials in {path}, which"):
                config = parse(data)
                saved = field(config, "auths", dict)
                urls = (each for each in saved if "://" in each and urlsplit(each).netloc in hosts)
                for name in (*(each for each in spaces if each in saved), *hosts, *urls):
                    if login := _login(config, name):
                        return login
    return None


def _login(config: Document, name: str) -> Login | None:
    from oras.auth.token import TokenAuth

    if token := field(field(field(config, "auths", dict), name, dict), "identitytoken", str):
        return Login(refresh_token=token)
    auth = TokenAuth()
    auth._auth_config = config
    if not auth._load_auth(name):  # It runs the credential helper.
        return None
    user, _, secret = base64.b64decode(auth._basic_auth).partition(b":")
    return Login(refresh_token=secret.decode()) if user == _TOKEN_USER else Login(auth._basic_auth)


def _files() -> Iterator[str]:
    """In the order of containers-auth.json(5)."""
    variables, home = os.environ, os.path.expanduser("~")
    yield from filter(None, [variables.get("REGISTRY_AUTH_FILE")])
    for folder in (
        variables.get("XDG_RUNTIME_DIR"),
        variables.get("XDG_CONFIG_HOME", f"{home}/.config"),
    ):
        yield from [f"{folder}/containers/auth.json"] if folder else []
    yield f"{variables.get('DOCKER_CONFIG') or f'{home}/.docker'}/config.json"
