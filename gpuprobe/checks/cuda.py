"""The old name of `gpuprobe.checks.gpu`."""

from gpuprobe.checks.gpu import defects, judge_cuda, judge_needs, search_findings

__all__ = ["defects", "judge_cuda", "judge_needs", "search_findings"]
