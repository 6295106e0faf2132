"""What describes an image: indexes, manifests, configurations and the scripts that start it."""

import json

from fuzz import mutations
from fuzz.commands import Commands
from tests.support import images

_CONFIG = {
    "Env": ["PATH=/bin:", "LD_LIBRARY_PATH=/opt:$ORIGIN:lib", "PYTHONPATH=app"],
    "Entrypoint": ["/start"],
    "Cmd": ["sh", "-ec", "A=1 exec env -i server"],
    "WorkingDir": "/opt",
    "User": "7:7",
    "Labels": {"a": "b"},
    "history": ["RUN |1 A=b /bin/sh -c make # buildkit"],
}
_SCRIPT = b"""#!/bin/sh -e
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-"/opt"}:$A"
PATH=/bin
OCI_ENTRYPOINT='"/start"'
OCI_CMD='"server" "-a"'
cd "/opt" && unset OLDPWD
. ${HOME}/vars.sh
exec server "$@"
"""
_APPTAINER = (".singularity.d/env/10-docker.sh", ".singularity.d/runscript")
_ENROOT = ("etc/rc", "etc/environment")


class Target:
    """An input's first byte picks what it is. Digests are made to fit, or little would be read."""

    def __init__(self, build):
        self._commands, self._file = Commands(build), build.write("image.tar")
        program = build.library("server", needs=[build.library("libgone.so")])
        self._files = {
            "etc/os-release": images.OS_RELEASE,
            "bin/server": program,
            "bin/sh": program,
        }
        self._layer = images.layer({**self._files, "start": _SCRIPT})
        self._config = images.configuration([self._layer], **_CONFIG)
        made = images.Layout()
        image = made.image([self._layer], **_CONFIG)
        image["platform"] = {"os": "linux", "architecture": "amd64", "variant": "v1"}
        self._layout = made.tag(latest=made.index([image]), other=image).files
        manifest = made.files[f"blobs/{image['digest'].replace(':', '/')}"]
        index = json.loads(made.files["index.json"])
        saved = [{"Config": "config", "RepoTags": ["a:latest"], "Layers": ["layer"]}]
        documents = (json.dumps(index).encode(), manifest, self._config, json.dumps(saved).encode())
        self.seeds = [bytes([n]) + each for n, each in enumerate((*documents, *[_SCRIPT] * 3))]

    def mutate(self, data, chance):
        mutate = mutations.of_json if chance.random() < 0.8 else mutations.of_text
        return data[:1] + mutate(data[1:], chance)

    def run(self, data):
        kind, text = sum(data[:1]) % 7, data[1:]
        self._file.write_bytes(images.layer(self._archive(kind, text)))
        return self._commands.check(f"{self._file}{':latest' * (kind < 5)}") is not None

    def _archive(self, kind, text):
        made = images.Layout()
        made.files |= self._layout
        saved = {
            "config": self._config,
            "layer": self._layer,
            "manifest.json": self.seeds[3][1:],
        }
        match kind:
            case 0:
                return made.files | {"index.json": text}
            case 1:
                return made.tag(latest=made.blob("manifest.v1+json", text)).files
            case 2 | 3:
                return saved | {"config" if kind == 2 else "manifest.json": text}
            case 4:
                return images.layout(
                    [images.layer({**self._files, "start": text})], **_CONFIG
                ).files
        return self._files | dict.fromkeys(_APPTAINER if kind == 5 else _ENROOT, text)
