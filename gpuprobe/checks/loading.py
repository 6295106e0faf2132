"""Each problem that loading ran into, as a finding."""

from __future__ import annotations

from gpuprobe.checks import files, leftovers, libraries, load_order, packages, symbols
from gpuprobe.model import problems
from gpuprobe.model.finding import Finding


def judge_problem(problem: problems.Problem, require_gpu: bool) -> Finding:
    match problem:
        case problems.MissingLibrary():
            return libraries.missing_library(problem, require_gpu)
        case problems.UndefinedSymbols():
            return symbols.undefined_symbols(problem)
        case problems.MissingVersions():
            return symbols.missing_versions(problem)
        case problems.BadFile():
            return files.bad_file(problem, require_gpu)
        case problems.ForeignFile():
            return files.foreign_file(problem, require_gpu)
        case problems.ForeignPython():
            return files.foreign_python(problem)
        case problems.ExecutableStack():
            return files.executable_stack(problem, require_gpu)
        case problems.StaticTls():
            return files.static_tls(problem)
        case problems.LoadOrder():
            return load_order.load_order(problem)
        case problems.FlavourMismatch():
            return packages.flavour_mismatch(problem, require_gpu)
        case problems.FileConflict():
            return packages.file_conflict(problem)
        case problems.KeptAlive():
            return leftovers.kept_alive(problem)
        case problems.UnusedFailures():
            return leftovers.unused_failures(problem)
