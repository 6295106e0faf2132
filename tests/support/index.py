"""A package index on loopback, and wheels to put on it."""

import base64
import hashlib
import os
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        self.server.asked.append(self.path)


class Index:
    """Serves a folder. Each subfolder that `add` is given is an index of its own."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder))
        self.asked = self._server.asked = []
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add(self, name, version, files=None, requires=(), tag="py3-none-any", index="simple"):
        """`files` are texts, bytes or paths by their place in site-packages."""
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        headers = [
            f"Name: {name}",
            f"Version: {version}",
            *(f"Requires-Dist: {r}" for r in requires),
        ]
        members = {
            **({f"{module}/__init__.py": ""} if files is None else files),
            f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        }
        path, record = self._place(index, name, f"{module}-{version}-{tag}.whl"), ""
        with zipfile.ZipFile(path, "w") as wheel:
            for member, data in members.items():
                data = data.read_bytes() if isinstance(data, Path) else data
                data = data.encode() if isinstance(data, str) else data
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                record += f"{member},sha256={digest.decode()},{len(data)}\n"
                wheel.writestr(member, data)
            wheel.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
        return self._list(path)

    def add_source(self, name, version):
        """A release that has no wheel."""
        path = self._place("simple", name, f"{name}-{version}.tar.gz")
        path.write_bytes(b"never unpacked")
        return self._list(path)

    def _place(self, index, name, file):
        (self.folder / index / name).mkdir(parents=True, exist_ok=True)
        return self.folder / index / name / file

    def _list(self, path):
        with open(path.with_name("index.html"), "a") as page:
            page.write(f'<a href="{path.name}#sha256={sha256(path)}">{path.name}</a>\n')
        return path


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def index(tmp_path, monkeypatch):
    """An index that is the only one that uv and pip ask, PyTorch's included."""
    served = Index(tmp_path / "index")
    for name in [each for each in os.environ if each.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    settings = {
        "UV_DEFAULT_INDEX": f"{served.url}/simple",
        "UV_CACHE_DIR": str(tmp_path / "cache"),
        "UV_NO_CONFIG": "1",
        "UV_HTTP_RETRIES": "0",
        "PIP_INDEX_URL": f"{served.url}/simple",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_CACHE_DIR": "1",
        "GPUPROBE_PYTORCH_INDEX": f"{served.url}/whl",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    yield served
    served.close()
