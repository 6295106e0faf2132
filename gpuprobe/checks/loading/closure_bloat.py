"""`closure-bloat`: a RUNPATH keeps a build-time store path in the run-time closure."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.loading.cases import Diagnosis
from gpuprobe.elf.file import ElfFile
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.nix_store import store_path, without_hash

_BUILD_TIME = r"cuda_nvcc|-(?:dev|static)$"


class KeptAlive(NamedTuple):
    """A build-time store path, with the files whose RUNPATH names it."""

    store_path: str
    files: tuple[str, ...]

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        from gpuprobe.fixes.actions import Manual

        name = without_hash(self.store_path)
        fix = "drop that entry (patchelf --shrink-rpath), and add the path to disallowedReferences"
        return Diagnostic(
            Rule.CLOSURE_BLOAT,
            Severity.NOTE,
            self.files[0],
            name,
            f"its RUNPATH names {self.store_path}, which keeps {name} in the run-time closure",
            [Manual(fix)],
            {"files": list(self.files), "store_path": self.store_path},
            problem=self,
        )


def detect_in_store(diagnosis: Diagnosis) -> Iterator[KeptAlive]:
    resolution = diagnosis.resolution
    holders: dict[str, list[str]] = {}
    for file in resolution.caches.files(resolution.build):
        elf = resolution.system.open(file.path)
        folders = (elf.runpath or elf.rpath or "").split(":") if isinstance(elf, ElfFile) else ()
        for store in dict.fromkeys(filter(None, map(store_path, folders))):
            own = file.path.startswith(f"{store}/")
            if not own and re.search(_BUILD_TIME, store.rpartition("/")[2]):
                holders.setdefault(store, []).append(file.path)
    for store, files in holders.items():
        yield KeptAlive(store, tuple(files))
