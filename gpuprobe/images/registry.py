"""An image in a registry, through oras, with the credentials that Docker or Podman has saved."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

from gpuprobe.fs.local import LOCAL
from gpuprobe.fs.scratch import BLOCK, Reader
from gpuprobe.images.config import field, items, parse
from gpuprobe.images.stores import Part, digest_in, naming
from gpuprobe.model.errors import GpuprobeError, InputError

SECONDS = 30
"""For a connection, and for each read."""

_HUB = "registry-1.docker.io"
_HUB_NAMES = ("https://index.docker.io/v1/", "docker.io", "index.docker.io", _HUB)
# Registries whose own token service has another host name.
_TOKEN_HOSTS = {_HUB: "auth.docker.io", "registry.gitlab.com": "gitlab.com"}
_REFERENCE = re.compile(
    r"(?:(localhost|[\w.-]+:\d{1,5}|[\w-]+\.[\w.-]+|\[[\da-f:]+\](?::\d{1,5})?)/)?"
    r"([a-z\d][a-z\d_.-]*(?:/[a-z\d][a-z\d_.-]*)*)(?::(\w[\w.-]*))?(?:@(\w+:\w+))?",
    re.ASCII,
)
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}|::1")
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_ANSWERS = {404: "no such image", 429: "too many requests"}


class Registry:
    """A `Store`. oras's own requests would retry a refusal for two minutes, so it supplies the
    session, the credentials and the token, and each request is made here."""

    def __init__(self, reference: str) -> None:
        self._host, self._repository, self.top = split_reference(reference)
        try:
            import oras.provider
        except ImportError:
            raise InputError("docker:// needs oras: pip install 'gpuprobe[registry]'") from None
        self._local = bool(_LOOPBACK.fullmatch(urlsplit(f"//{self._host}").hostname or ""))
        self._scheme = "https"
        self._client = oras.provider.Registry(self._host)
        self._session = session = self._client.session
        session.request = partial(session.request, timeout=SECONDS)
        session.auth = lambda request: request  # Or ~/.netrc would take the token's place.
        self._headers: dict[str, str] = {}
        self._login: str | None = None
        self._withheld = ""
        self._open = ExitStack()

    def __enter__(self) -> Self:
        # oras logs what credential helpers and token services say.
        log = logging.getLogger("oras.logger")
        log.addFilter(silence := lambda _: False)
        self._open.callback(log.removeFilter, silence)
        self._open.enter_context(self._session)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def open(self, part: Part, *, manifest: bool = False) -> Reader:
        kind = "manifests" if manifest else "blobs"
        path = f"/v2/{self._repository}/{kind}/{part.digest or part.path.rpartition(':')[2]}"
        with self._asking():
            response = self._get(path)
            # After a redirect, a challenge is another host's.
            if response.status_code == 401 and not response.history and self._authorise(response):
                response = self._get(path)
            if response.status_code != 200:
                raise InputError(self._refusal(response, part is self.top))
            blocks = response.iter_content(BLOCK)
        rest, left = b"", part.size

        def read(size: int) -> bytes:
            nonlocal rest, left
            with self._asking():
                rest = rest or next(blocks, b"")
            data, rest = rest[:size], rest[size:]
            if left is not None and (left := left - len(data)) < 0:
                raise InputError(f"has the wrong digest: it has more than {part.size:,} bytes")
            return data

        return read

    def _get(self, path: str) -> Any:
        """requests drops the authorisation where a redirect leads to another host."""
        from requests.exceptions import SSLError

        headers = {"Accept": ", ".join(_MANIFESTS), "Accept-Encoding": "identity", **self._headers}
        url = f"{self._scheme}://{self._host}{path}"
        try:
            return self._open.enter_context(self._session.get(url, headers=headers, stream=True))
        except SSLError as error:
            # As with Docker, only a registry on this machine may do without TLS.
            if not self._local or self._scheme == "http" or "CERTIFICATE" in str(error):
                raise
        self._scheme = "http"
        return self._get(path)

    def _authorise(self, refused: Any) -> bool:
        from oras.auth.utils import parse_auth_header

        challenge, auth = refused.headers.get("WWW-Authenticate", ""), self._client.auth
        self._login = self._login or self._saved_login()
        if challenge.lower().startswith("basic"):
            self._headers = {"Authorization": f"Basic {self._login}"} if self._login else {}
            return bool(self._login)
        header = parse_auth_header(challenge)
        realm = urlsplit(header.realm or "")
        # The registry chooses where the token comes from, and so must not be able to aim at will.
        local = bool(_LOOPBACK.fullmatch(realm.hostname or ""))
        literal = re.fullmatch(r"[\d.]+|.*:.*", realm.hostname or "") and realm.netloc != self._host
        if not (local if self._local else realm.scheme == "https" and not local and not literal):
            return False
        own = urlsplit(f"//{self._host}").hostname
        if self._login and realm.hostname in (own, _TOKEN_HOSTS.get(self._host)):
            auth._basic_auth = self._login
            token = auth.request_token(header)
        else:
            self._withheld = realm.hostname or "" if self._login else ""
            token = auth.request_anonymous_token(header)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        return bool(token)

    def _saved_login(self) -> str | None:
        """As the base64 of `user:password`. A namespace's comes before its host's."""
        auth, parts = self._client.auth, self._repository.split("/")
        hosts = _HUB_NAMES if self._host == _HUB else (self._host, f"https://{self._host}")
        spaces = [
            "/".join((hosts[self._host == _HUB], *parts[:n])) for n in range(len(parts), 0, -1)
        ]
        for path in _credential_files():
            if data := LOCAL.read_bytes(path):
                with naming(f"needs the credentials in {path}, which"):
                    auth._auth_config = config = parse(data)
                    saved = field(config, "auths", dict)
                names = (*(each for each in spaces if each in saved), *hosts)
                if any(map(auth._load_auth, names)):
                    return str(auth._basic_auth)
        return None

    def _refusal(self, response: Any, top: bool) -> str:
        """A registry's own words might repeat a credential, so only its error code is given."""
        status, codes = response.status_code, []
        try:
            errors = items(parse(next(response.iter_content(1 << 14), b"")), "errors", dict)
            codes = re.findall(r"^[A-Z_]{1,30}$", field(errors[0], "code", str)) if errors else []
        except InputError:
            pass
        answer = f"{self._host} answers {' '.join([str(status), *codes])}"
        if status not in (401, 403):
            why = "is missing" if status == 404 and not top else "was refused"
            return f"{why}: {answer}" + (
                f", {_ANSWERS[status]}" if top and status in _ANSWERS else ""
            )
        if self._withheld:
            return (
                f"was refused: {answer}, and wants the credentials sent to another host, "
                f"{self._withheld[:100]}; copy the image with skopeo, and give the copy"
            )
        how = "the saved credentials do not give access" if self._login else "log in to it first"
        return f"was refused: {answer}; there is no such image, or {how}"

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """An error's own text may hold a signed address or a header, and is left out."""
        from requests import exceptions

        try:
            yield
        except GpuprobeError:
            raise
        except Exception as error:  # oras passes on whatever a token service's answer causes.
            kinds = {
                exceptions.SSLError: "has no certificate that is trusted; set REQUESTS_CA_BUNDLE",
                exceptions.Timeout: f"did not answer in {SECONDS} seconds",
                exceptions.ConnectionError: "cannot be reached",
                exceptions.ChunkedEncodingError: "broke off",
            }
            whys = (why for kind, why in kinds.items() if isinstance(error, kind))
            why = next(whys, f"or its login could not be used ({type(error).__name__})")
            raise InputError(f"cannot be fetched: {self._host} {why}") from None


def split_reference(reference: str) -> tuple[str, str, Part]:
    """The host, the repository and the manifest, with Docker's defaults."""
    if not (found := _REFERENCE.fullmatch(reference)):
        raise InputError("is not a reference, such as docker://nvcr.io/nvidia/pytorch:25.01-py3")
    host, repository, tag, digest = found.groups()
    if host is None or host in _HUB_NAMES:
        host, repository = _HUB, repository if "/" in repository else f"library/{repository}"
    top = Part(digest_in(digest)) if digest else Part("", path=f"{repository}:{tag or 'latest'}")
    return host, repository, top


def _credential_files() -> Iterator[str]:
    """In the order of containers-auth.json(5)."""
    variables, home = os.environ, os.path.expanduser("~")
    yield from filter(None, [variables.get("REGISTRY_AUTH_FILE")])
    for folder in (
        variables.get("XDG_RUNTIME_DIR"),
        variables.get("XDG_CONFIG_HOME", f"{home}/.config"),
    ):
        yield from [f"{folder}/containers/auth.json"] if folder else []
    yield f"{variables.get('DOCKER_CONFIG') or f'{home}/.docker'}/config.json"
