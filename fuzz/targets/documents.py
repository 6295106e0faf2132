"""The JSON that users save and edit: profiles, requirements and baselines."""

import json
from pathlib import Path

import gpuprobe
from fuzz import mutations
from fuzz.commands import Commands
from gpuprobe.host.profile.files import read_profiles
from gpuprobe.policy.baseline import read_baseline
from gpuprobe.requirements.reader import read_requirements
from tests.support import cuda

_SAVED = Path(__file__).parents[2] / "tests/host/format-1.json"
_TYPED = {"cpu": "haswell", "glibc": 2.17, "driver": "535.104", "gpus": "T4, 8.6", "name": "old"}
_ARM = {"cpu": {"name": "Graviton2", "features": "fp asimd atomics"}, "page_size": "64K"}
_SOURCE = """
int puts(const char *), lost(void);
__attribute__((constructor)) static void start(void) { __asm__("pmulld %xmm0, %xmm0"); puts(""); }
int one(void) { return lost(); }
"""


class Target:
    """An input's first byte picks the kind of document. One that is read is then used."""

    def __init__(self, build):
        self._commands, self._file = Commands(build), build.write("input.json")
        needs = [cuda.runtime(build, folder="lib"), build.library("libcuda.so.1")]
        source = _SOURCE + cuda.section("sm_80 compute_80")
        self._library = build.library("lib/libone.so", source, needs=needs, runpath="$ORIGIN")
        self._commands.check(self._library, write_baseline=self._file)
        saved = json.dumps(gpuprobe.requirements_document(gpuprobe.requires(self._library)))
        self._saved = build.write("saved.json", saved)
        self.seeds = [
            b"\0" + _SAVED.read_bytes(),
            b"\0" + json.dumps(_TYPED).encode(),
            b"\0" + json.dumps(_ARM).encode(),
            b"\1" + saved.encode(),
            b"\2" + self._file.read_bytes(),
        ]

    def mutate(self, data, chance):
        mutate = mutations.of_json if chance.random() < 0.8 else mutations.of_text
        return data[:1] + mutate(data[1:], chance)

    def run(self, data):
        path, check = str(self._file), self._commands.check
        self._file.write_bytes(data[1:])
        try:
            match sum(data[:1]) % 3:
                case 0:
                    read_profiles([path])
                    check(self._saved if len(data) % 4 else self._library, hosts=[path])
                case 1:
                    read_requirements(path)
                    check(path)
                case _:
                    read_baseline(path)
                    check(self._saved, baseline=path)
        except gpuprobe.GpuprobeError:
            return False
        return True
