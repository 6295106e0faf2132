"""A node's processor, from the labels of node feature discovery.

Sources: docs/usage/features.md and source/cpu of kubernetes-sigs/node-feature-discovery.
"""

from __future__ import annotations

from collections.abc import Set

from gpuprobe.cpu.x86_64 import levels
from gpuprobe.cpu.x86_64.features import FEATURES
from gpuprobe.host.cluster.nodes import Node
from gpuprobe.model.host import AARCH64, X86_64, Cpu

_FLAG = "feature.node.kubernetes.io/cpu-cpuid."
# Any other feature's flag is its name in capitals, without underscores.
_SPELLINGS = {
    "aes": "AESNI",
    "fma": "FMA3",
    "lahf_lm": "LAHF",
    "pclmulqdq": "CLMUL",
    "sha_ni": "SHA",
    "sse4_1": "SSE4",
    "xsave": "OSXSAVE",
}
# Its default configuration drops these flags, and older releases did not know the last three.
_UNLABELLED = frozenset(
    {"bmi1", "bmi2", "cx16", "f16c", "lzcnt", "pclmulqdq", "popcnt", "rdrand", "rdseed"}
    | {"sse3", "sse4_1", "sse4_2", "ssse3", "lahf_lm", "movbe", "xsave"}
)
# Nearly every processor has one. A list with none was cut down by a whitelist, and proves no lack.
_OF_A_WHOLE_LIST = ("CMPXCHG8", "FXSR", "AESNI", "X86_64_V1")
# Linux's Documentation/arch/arm64/hugetlbpage.rst: each goes with only one size of page.
_HUGE_PAGES = {"hugepages-64Ki": 4096, "hugepages-512Mi": 65536}


def cpu_of(node: Node, machine: str | None) -> Cpu | None:
    labels = (key for key, value in node.labels.items() if value == "true")
    flags = {key.removeprefix(_FLAG) for key in labels if key.startswith(_FLAG)}
    if machine == AARCH64 and "ASIMD" in flags:
        from gpuprobe.cpu.aarch64 import cores, features

        return cores.core("Arm CPU", features.known(flags))
    return _x86_64(flags) if machine == X86_64 and not flags.isdisjoint(_OF_A_WHOLE_LIST) else None


def page_size_of(node: Node, machine: str | None) -> int | None:
    sizes = (size for name, size in _HUGE_PAGES.items() if name in node.capacity)
    return next(sizes, None) if machine == AARCH64 else None


def _x86_64(flags: Set[str]) -> Cpu:
    shown = {e for e in FEATURES if _SPELLINGS.get(e, e.replace("_", "").upper()) in flags}
    stated = max((level for level in levels.NAMES if f"X86_64_V{level}" in flags), default=0)
    # No processor has AVX without all of x86-64-v2, or has SSE4.2 and is below that level.
    shown |= levels.features_of(max(stated, 2 if "avx" in shown else 1))
    assumed = _UNLABELLED - shown - ({"sse4_2"} if stated == 1 else set())
    level = levels.level_of(shown | assumed)
    return Cpu(levels.level_name(level), frozenset(shown | assumed), level, assumed=assumed)
