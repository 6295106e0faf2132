"""An image in a registry, through oras, with the credentials that Docker or Podman has saved."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self
from urllib.parse import urlsplit

from gpuprobe.fs.scratch import BLOCK, Reader
from gpuprobe.images.config import field, items, parse
from gpuprobe.images.logins import HUB, HUB_NAMES, Login, saved_login
from gpuprobe.images.stores import Part, digest_in
from gpuprobe.model.errors import GpuprobeError, InputError
from gpuprobe.model.extras import missing_extra

SECONDS = 30
"""For a connection, and for each read."""

# Registries whose own token service has another host name.
_TOKEN_HOSTS = {HUB: "auth.docker.io", "registry.gitlab.com": "gitlab.com"}
_REFERENCE = re.compile(
    r"(?:(localhost|[\w.-]+:\d{1,5}|[\w-]+\.[\w.-]+|\[[\da-f:]+\](?::\d{1,5})?)/)?"
    r"([a-z\d][a-z\d_.-]*(?:/[a-z\d][a-z\d_.-]*)*)(?::(\w[\w.-]*))?(?:@(\w+:\w+))?",
    re.ASCII,
)
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}|::1")
_NO_PROXY = {"no_proxy": "localhost,127.0.0.0/8,::1"}
# URL parsers differ on the host of anything else.
_PLAIN_URL = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:[/?]|\Z)", re.ASCII)
_COPY = "copy the image with skopeo, and give the copy"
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
            raise missing_extra("registry", "reading from a registry") from None
        self._local = _is_local(self._host)
        self._scheme = "https"
        self._client = oras.provider.Registry(self._host)
        self._session = session = self._client.session
        # A proxy would see the credentials of a registry that has no TLS.
        request, direct = session.request, _NO_PROXY if self._local else {}
        session.request = lambda *words, **more: request(
            *words, **more, timeout=SECONDS, proxies=dict(direct)
        )
        session.auth = lambda request: request  # Or ~/.netrc would take the token's place.
        self._headers: dict[str, str] = {}
        self._login: Login | None = None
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

        challenge = refused.headers.get("WWW-Authenticate", "")
        self._login = login = self._login or saved_login(self._host, self._repository)
        if challenge.lower().startswith("basic"):
            scheme, secret = "Basic", login and login.basic
        else:
            scheme, secret = "Bearer", self._token(parse_auth_header(challenge))
        self._headers = {"Authorization": f"{scheme} {secret}"} if secret else {}
        return bool(secret)

    def _token(self, challenge: Any) -> Any:
        """None where it is refused."""
        auth, login, realm = self._client.auth, self._login, challenge.realm or ""
        if not may_ask(self._host, realm):
            raise InputError(
                f"was refused: {self._host} names a token service that is not safe to ask; {_COPY}"
            )
        if not (login and is_own(self._host, realm)):
            self._withheld = urlsplit(realm).hostname or "" if login else ""
            return auth.request_anonymous_token(challenge)
        if login.basic:
            auth._basic_auth = login.basic
            return auth.request_token(challenge)
        # distribution's spec/auth/oauth.md. A redirect would carry the form along.
        form = {"grant_type": "refresh_token", "refresh_token": login.refresh_token}
        form |= {"client_id": "gpuprobe", "service": challenge.service, "scope": challenge.scope}
        answer = self._session.post(realm, form, allow_redirects=False)
        return answer.json().get("access_token") if answer.status_code == 200 else None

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
                f"{self._withheld[:100]}; {_COPY}"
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
    try:
        _host_name(host or "")
    except ValueError:
        raise InputError(f"has {host[:100]} for an IPv6 address") from None
    if host is None or host in HUB_NAMES:
        host, repository = HUB, repository if "/" in repository else f"library/{repository}"
    top = Part(digest_in(digest)) if digest else Part("", path=f"{repository}:{tag or 'latest'}")
    return host, repository, top


def may_ask(host: str, realm: str) -> bool:
    """The registry chooses where its token comes from, and so must not be able to aim at will."""
    if not _PLAIN_URL.match(realm):
        return False
    url = urlsplit(realm)
    if _is_local(host) or _is_local(url.netloc):
        return _is_local(host) and _is_local(url.netloc)
    literal = re.fullmatch(r"[\d.]+|.*:.*", url.hostname or "")
    return url.scheme == "https" and (is_own(host, realm) or not literal)


def is_own(host: str, realm: str) -> bool:
    """Whether a token service is the registry's, and may have its credentials."""
    return urlsplit(realm).hostname in (_host_name(host), _TOKEN_HOSTS.get(host))


def _host_name(host: str) -> str:
    return urlsplit(f"//{host}").hostname or ""


def _is_local(host: str) -> bool:
    return bool(_LOOPBACK.fullmatch(_host_name(host)))
