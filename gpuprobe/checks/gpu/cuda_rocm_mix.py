"""`cuda-rocm-mix`: NVIDIA's and AMD's toolkits in one process or one closure."""

from collections.abc import Iterator, Sequence

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.gpu.cuda_mix import describe_mix
from gpuprobe.gpu.records import Mix
from gpuprobe.model.finding import Rule


def judge_mixes(mixes: Sequence[Mix]) -> Iterator[Diagnostic]:
    risk = "a framework runs on one vendor's GPUs only"
    for mix in mixes:
        if len({each.flavour for each in mix.members}) > 1:
            yield describe_mix(Rule.CUDA_ROCM_MIX, mix, risk)
