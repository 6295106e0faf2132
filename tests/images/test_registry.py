"""docker://, against a real registry. Another address on loopback stands for another host."""

import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
from urllib.parse import parse_qs

import pytest

import gpuprobe
from gpuprobe.cli import main
from gpuprobe.images import registry as client
from gpuprobe.images.logins import Login, saved_login
from tests.support import images
from tests.support.images import SITE, files_in, layer, python_layer
from tests.support.programs import require
from tests.support.registry import (
    HTPASSWD,
    LOGIN,
    OTHER_HOST,
    PASSWORD,
    USER,
    Issuer,
    registry,
    server,
)

REFRESH_TOKEN = "refresh-sesame"
HELPER = f"""#!/bin/sh
echo '{{"Username": "{USER}", "Secret": "{PASSWORD}"}}'
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """With none of the developer's credentials or proxies."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("XDG_", "DOCKER_", "REGISTRY_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def pushed(tmp_path_factory, parts):
    """A registry's files. team/app:latest lacks a library, on amd64; team/app:good has it."""
    folder, made = tmp_path_factory.mktemp("registry"), images.Layout()
    layers = [python_layer(), layer(files_in(parts / "site", SITE))]
    listed = [
        made.image(own, "gzip", architecture=name)
        | {"platform": {"os": "linux", "architecture": name}}
        for name, own in {"arm64": layers[:1], "amd64": layers}.items()
    ]
    good = made.image([*layers, layer({"usr/lib/libgomp.so.1": parts / "libgomp.so.1"})], "gzip")
    source = made.tag(latest=made.index(listed), good=good).folder(folder / "source")
    copy = [require("skopeo"), "--insecure-policy", "copy", "-q", "--all"]
    with registry(folder / "storage") as host:
        for tag, form in {"latest": "oci", "good": "v2s2"}.items():
            ends = f"oci:{source}:{tag}", f"docker://{host}/team/app:{tag}"
            flags = "--dest-tls-verify=false", "--dest-no-creds", f"--format={form}"
            subprocess.run([*copy, *flags, *ends], check=True)
    return folder / "storage"


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    return Issuer(tmp_path_factory.mktemp("issuer"))


@pytest.fixture
def storage(pushed, tmp_path):
    return shutil.copytree(pushed, tmp_path / "storage")


@pytest.fixture
def running():
    """Starts a server that lasts as long as the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def with_tokens(running, storage, issuer):
    """Starts a registry and its token service, and gives the first's address and the second's
    requests. Only a `public` image needs no login."""

    def start(token_host="127.0.0.1", public=False, **settings):
        def answer(request):
            known = request.headers["Authorization"] == f"Basic {LOGIN}"
            known |= parse_qs(request.body).get("refresh_token") == [REFRESH_TOKEN]
            token = issuer.token(*["team/app"] * (known or public))
            return (
                200,
                {},
                json.dumps({"access_token" if request.body else "token": token}).encode(),
            )

        address, requests = running(server(answer, token_host))
        return running(registry(storage, auth=issuer.settings(address), **settings)), requests

    return start


@pytest.fixture
def refusal(capfd, monkeypatch):
    """The one line that a check ends in. No output has a credential."""
    monkeypatch.setenv("GPUPROBE_DEBUG", "1")

    def run(reference):
        assert main(["check", f"docker://{reference}", "--format", "json"]) == 2
        out, err = capfd.readouterr()
        assert not any(each in out + err for each in (PASSWORD, LOGIN, REFRESH_TOKEN))
        (line,) = err.splitlines()
        return line

    return run


def save(home, config, file=".docker/config.json"):
    (home / file).parent.mkdir(parents=True, exist_ok=True)
    (home / file).write_text(json.dumps(config))


def log_in(home, host, auth=LOGIN):
    save(home, {"auths": {host: {"auth": auth}}})


def passes(host):
    report = gpuprobe.check(f"docker://{host}/team/app:good")
    return (report.verdict, report.findings, report.not_checked) == ("pass", (), ())


def blob_file(storage, digest):
    return storage / f"docker/registry/v2/blobs/sha256/{digest[7:9]}/{digest[7:]}/data"


def test_tags_digests_and_platforms(running, storage, parts):
    name = f"docker://{running(registry(storage))}/team/app"
    digest = next(storage.glob("**/tags/good/current/link")).read_text()

    (error,) = gpuprobe.check(name).errors

    assert (error.subject, error.details["layer"]["number"]) == ("libgomp.so.1", 2)
    assert "libgomp" not in gpuprobe.render(gpuprobe.check(name, platform="linux/arm64"), "json")
    assert gpuprobe.check(f"{name}:good").verdict == "pass"
    assert gpuprobe.check(f"{name}:latest@{digest}").verdict == "pass"
    assert gpuprobe.check(parts / "site", sysroot=name).errors[0].subject == "libgomp.so.1"


def test_what_is_not_there(running, storage, refusal):
    host, deaf = running(registry(storage)), running(socket.socket())
    deaf.bind(("127.0.0.1", 0))

    assert refusal(f"{host}/team/app:old").endswith("404 MANIFEST_UNKNOWN, no such image")
    assert refusal(f"127.0.0.1:{deaf.getsockname()[1]}/team/app").endswith("cannot be reached")


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:-100]), "has the wrong digest"),
        (lambda file: file.write_bytes(file.read_bytes() * 2), "has the wrong digest"),
        (lambda file: file.write_bytes(images.COMPRESSORS["gzip"](layer({}))), "the wrong digest"),
    ],
)
def test_a_damaged_layer_is_named(running, storage, refusal, damage, says):
    manifest = blob_file(storage, next(storage.glob("**/tags/good/current/link")).read_text())
    digest = json.loads(manifest.read_text())["layers"][1]["digest"]
    damage(blob_file(storage, digest))

    line = refusal(f"{running(registry(storage))}/team/app:good")

    assert f"layer 2 ({digest})" in line and says in line


def test_tls_is_verified(running, storage, issuer, refusal, monkeypatch):
    host = running(
        registry(storage, {"tls": {"certificate": issuer.certificate, "key": issuer.key}})
    )

    assert "no certificate that is trusted" in refusal(f"{host}/team/app:good")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", issuer.certificate)
    assert passes(host)


def test_a_password(running, storage, home, refusal):
    (file := home / "htpasswd").write_text(HTPASSWD)
    host = running(registry(storage, auth={"htpasswd": {"realm": "tests", "path": str(file)}}))

    assert refusal(f"{host}/team/app").endswith("or log in to it first")
    log_in(home, host, base64.b64encode(f"other:{PASSWORD}".encode()).decode())
    assert refusal(f"{host}/team/app").endswith("the saved credentials do not give access")
    log_in(home, host)
    assert passes(host)


def test_a_token_is_asked_for_once(with_tokens, home, refusal):
    host, requests = with_tokens()
    assert refusal(f"{host}/team/app").endswith("or log in to it first")
    log_in(home, host)

    assert passes(host)
    assert [each.headers["Authorization"] for each in requests] == [None, f"Basic {LOGIN}"]


def test_an_identity_token(with_tokens, home):
    """As `az acr login` saves it."""
    host, _ = with_tokens()
    nobody = base64.b64encode(b"00000000-0000-0000-0000-000000000000:").decode()
    save(home, {"auths": {host: {"auth": nobody, "identitytoken": REFRESH_TOKEN}}})

    assert passes(host)


def test_a_credential_helper(with_tokens, home, build, monkeypatch, refusal):
    host, _ = with_tokens()
    monkeypatch.setenv("PATH", f"{build.root}:{os.environ['PATH']}")
    save(home, {"credHelpers": {host: "tests"}})
    build.write("docker-credential-tests", HELPER).chmod(0o755)
    assert passes(host)

    for script in (f"echo {PASSWORD} >&2; exit 1", f"echo {PASSWORD}"):
        build.write("docker-credential-tests", f"#!/bin/sh\n{script}\n")
        assert host in refusal(f"{host}/team/app")


@pytest.mark.parametrize("saved", [{"auth": LOGIN}, {"identitytoken": REFRESH_TOKEN}])
def test_a_token_service_on_another_host_gets_no_credential(with_tokens, home, refusal, saved):
    (closed, asked), (public, also_asked) = (with_tokens(OTHER_HOST, p) for p in (False, True))
    save(home, {"auths": {closed: saved, public: saved}})

    assert f"sent to another host, {OTHER_HOST}" in refusal(f"{closed}/team/app")
    assert passes(public)
    assert [(e.headers["Authorization"], e.body) for e in asked + also_asked] == [(None, "")] * 2


@pytest.mark.parametrize("saved", [{"auth": LOGIN}, {"identitytoken": REFRESH_TOKEN}])
def test_a_token_service_cannot_pass_a_credential_on(
    running, storage, issuer, home, refusal, saved
):
    other, requests = running(server(lambda _: (401, {}, b""), OTHER_HOST))
    own, _ = running(server(lambda _: (307, {"Location": f"http://{other}/token"}, b"")))
    host = running(registry(storage, auth=issuer.settings(own)))
    save(home, {"auths": {host: saved}})

    assert "was refused" in refusal(f"{host}/team/app")
    assert not any(each.headers["Authorization"] or each.body for each in requests)


def test_a_blob_store_on_another_host_gets_no_token(running, with_tokens, storage, home, refusal):
    def answer(request):
        if closed:
            return 401, {"WWW-Authenticate": 'Basic realm="store"'}, b""
        return 200, {}, (storage / request.path.lstrip("/")).read_bytes()

    closed = False
    store, requests = running(server(answer, OTHER_HOST))
    redirect = {"name": "redirect", "options": {"baseurl": f"http://{store}"}}
    host, _ = with_tokens(middleware={"storage": [redirect]})
    log_in(home, host)

    assert passes(host)
    closed = True
    assert "was refused" in refusal(f"{host}/team/app:good")
    assert {each.headers["Authorization"] for each in requests} == {None}


def test_a_proxy_is_not_used_for_this_machine(running, with_tokens, home, monkeypatch):
    """Without TLS, it would see the credentials."""
    proxy, requests = running(server(lambda _: (502, {}, b""), OTHER_HOST))
    host, _ = with_tokens()
    log_in(home, host)
    monkeypatch.setenv("http_proxy", f"http://{proxy}")

    assert passes(host) and not requests


@pytest.mark.parametrize(
    ("status", "headers", "says"),
    [
        (403, {}, "answers 403 DENIED"),
        (429, {}, "too many requests"),
        (500, {}, "answers 500"),
        (200, {}, "for a digest"),
        (200, {"Content-Length": 9999}, "broke off"),
        (307, {"Location": f"/again?{LOGIN}"}, "TooManyRedirects"),
    ],
)
def test_a_registrys_own_words_are_not_repeated(running, home, refusal, status, headers, says):
    def answer(request):
        if not (sent := request.headers["Authorization"]):
            return 401, {"WWW-Authenticate": 'Basic realm="tests"'}, b""
        errors = [{"code": "DENIED", "message": f"{sent}\nis wrong"}]
        return status, headers, json.dumps({"errors": errors}).encode()

    host, _ = running(server(answer))
    log_in(home, host)

    assert says in refusal(f"{host}/team/app")


def test_a_registry_that_does_not_answer(running, refusal, monkeypatch):
    monkeypatch.setattr(client, "SECONDS", 0.2)
    host, _ = running(server(lambda request: (500, {}, request.rfile.read())))

    assert "did not answer" in refusal(f"{host}/team/app")


def test_a_password_in_the_reference_is_refused_and_not_shown(running, refusal):
    host, requests = running(server(lambda _: (500, {}, b"")))

    assert "docker login" in refusal(f"{USER}:{PASSWORD}@{host}/team/app")
    assert not requests


def test_without_oras(running, refusal, monkeypatch):
    host, _ = running(server(lambda _: (500, {}, b"")))
    monkeypatch.setitem(sys.modules, "oras.provider", None)

    assert "pip install oras" in refusal(f"{host}/team/app")


# From here on nothing is fetched.


@pytest.mark.parametrize(
    ("file", "variables", "key"),
    [
        (".docker/config.json", {}, "registry.test"),
        (".docker/config.json", {}, "https://registry.test"),
        (".docker/config.json", {}, "https://registry.test/v2/"),
        ("d/config.json", {"DOCKER_CONFIG": "d"}, "registry.test"),
        (".config/containers/auth.json", {}, "registry.test/team"),
        ("r/containers/auth.json", {"XDG_RUNTIME_DIR": "r"}, "registry.test/team/app"),
        ("auth", {"REGISTRY_AUTH_FILE": "auth"}, "registry.test"),
    ],
)
def test_where_a_login_is_saved(home, monkeypatch, file, variables, key):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(home / value))
    save(home, {"auths": {"registry.test/other": {"auth": "b3RoZXI6"}, key: {"auth": LOGIN}}}, file)

    assert saved_login("registry.test", "team/app") == Login(LOGIN)
    assert saved_login("registry.test:5000", "team/app") is None
    assert saved_login("other.test", "team/app") is None


def test_docker_hubs_login_has_its_old_name(home):
    log_in(home, "https://index.docker.io/v1/")

    assert saved_login(*client.split_reference("python")[:2]) == Login(LOGIN)


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("python", ("registry-1.docker.io", "library/python", "library/python:latest")),
        ("docker.io/team/app:v1", ("registry-1.docker.io", "team/app", "team/app:v1")),
        ("registry.test/a/b/c:25.01-py3", ("registry.test", "a/b/c", "a/b/c:25.01-py3")),
        ("localhost/app", ("localhost", "app", "app:latest")),
        (f"[::1]:5000/app:v1@sha256:{'0' * 64}", ("[::1]:5000", "app", f"sha256:{'0' * 64}")),
    ],
)
def test_references(reference, expected):
    assert tuple(map(str, client.split_reference(reference))) == expected


@pytest.mark.parametrize("reference", ["", "App", "a/../b", "a:b?c", "a@sha256:0", "[:]/a"])
def test_what_is_no_reference(reference):
    with pytest.raises(gpuprobe.GpuprobeError):
        client.split_reference(reference)


@pytest.mark.parametrize(
    ("host", "realm", "asked", "trusted"),
    [
        ("registry.test", "https://registry.test:8443/token", True, True),
        ("registry.test", "https://other.test/token", True, False),
        ("registry.test", "https://registry.test@other.test/token", False, False),
        ("registry.test", r"https://other.test\@registry.test/token", False, False),
        ("registry.test", "http://registry.test/token", False, False),
        ("registry.test", "https://localhost/token", False, False),
        ("registry.test", "https://192.0.2.1/token", False, False),
        ("192.0.2.1:5000", "https://192.0.2.1:5001/token", True, True),
        ("registry-1.docker.io", "https://auth.docker.io/token", True, True),
        ("localhost:5000", "https://other.test/token", False, False),
    ],
)
def test_which_token_services_are_asked_and_which_get_the_login(host, realm, asked, trusted):
    assert client.may_ask(host, realm) is asked
    assert (asked and client.is_own(host, realm)) is trusted
