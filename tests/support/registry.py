"""Debian's docker-registry, and the servers that stand around a real one. All are on loopback."""

import base64
import contextlib
import http.server
import json
import re
import subprocess
import threading
import time

from tests.support.programs import require

USER, PASSWORD = "reader", "open-sesame"
LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
HTPASSWD = f"{USER}:$2b$04$Y.TiRgH4B3OBet477jY4rOvopnH4DMYtSAj7M4.8a7NP1K4JWukGW\n"
"""`PASSWORD` by bcrypt, the only hash that the registry takes."""
OTHER_HOST = "127.0.0.2"


@contextlib.contextmanager
def registry(storage, http=(), **settings):
    """Gives its `HOST:PORT`. The keywords are sections of its configuration."""
    config, log = storage.with_suffix(".yml"), storage.with_suffix(".log")
    settings["storage"] = {"filesystem": {"rootdirectory": str(storage)}}
    settings["http"] = {"addr": "127.0.0.1:0", **dict(http)}
    config.write_text(json.dumps({"version": "0.1", **settings}))
    command = [require("docker-registry"), "serve", config]
    with open(log, "w") as file, subprocess.Popen(command, stdout=file, stderr=file) as child:
        try:
            while not (found := re.search(r"listening on ([\d.]+:\d+)\D", log.read_text())):
                assert child.poll() is None, log.read_text()
                time.sleep(0.01)
            yield found[1]
        finally:
            child.kill()


@contextlib.contextmanager
def server(answer, host="127.0.0.1"):
    """`answer(request)` gives a status, headers and a body. Gives the server's `HOST:PORT`, and
    the list of its requests."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            if self.rfile.peek(1)[:1] == b"\x16":  # A TLS greeting, answered as a registry does.
                self.rfile.read1()
                self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            else:
                with contextlib.suppress(ConnectionError):  # The client gave up.
                    super().handle()

        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            requests.append(self)
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer((host, 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{host}:{running.server_port}", requests
        finally:
            running.shutdown()


class Issuer:
    """A key and its certificate, for TLS and for signing tokens."""

    def __init__(self, folder):
        self.key, self.certificate = str(folder / "key.pem"), str(folder / "certificate.pem")
        new = ("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=tests")
        files = ("-keyout", self.key, "-out", self.certificate)
        _openssl(*new, "-addext", "subjectAltName=IP:127.0.0.1", *files)

    def settings(self, address):
        """A registry's `auth`, for a token service at that address."""
        names = {"service": "tests", "issuer": "tests", "rootcertbundle": self.certificate}
        return {"token": {"realm": f"http://{address}/token", **names}}

    def token(self, *repositories):
        """One that may pull those."""
        chain = [base64.b64encode(_openssl("x509", "-in", self.certificate, "-outform", "DER"))]
        header = {"typ": "JWT", "alg": "RS256", "x5c": [each.decode() for each in chain]}
        access = [{"type": "repository", "name": e, "actions": ["pull"]} for e in repositories]
        claims = {"iss": "tests", "aud": "tests", "exp": 1 << 33, "access": access}
        text = b".".join(_encoded(json.dumps(each).encode()) for each in (header, claims))
        signature = _openssl("dgst", "-sha256", "-sign", self.key, given=text)
        return (text + b"." + _encoded(signature)).decode()


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _openssl(*words, given=b""):
    command = [require("openssl"), *words]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout
