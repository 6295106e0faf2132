"""`image-requirement`: NVIDIA's runtime refuses to start the image, for one of its variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.fixes.actions import Action, Manual, SetEnv
from gpuprobe.gpu.nvidia import drivers
from gpuprobe.model.container import Runtime
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.host import Host
from gpuprobe.model.phrases import some, suggestion
from gpuprobe.runtimes import conditions, variables
from gpuprobe.runtimes.conditions import Answer

_LONGEST_TERM = 80


def judge_image(environment: Mapping[str, str], host: Host, runtime: Runtime) -> Iterator[Result]:
    """`host` is the one outside: a compat library does not raise the CUDA level that is asked."""
    enforced = runtime.obeys_variables and variables.is_visible(environment, runtime)
    refusal = (
        f"{runtime} refuses to start it"
        if enforced
        else f"{runtime} does not enforce that here, but `--runtime legacy` refuses to start it"
    )
    severity = Severity.ERROR if enforced and host.driver else Severity.WARNING
    if unknown := variables.unknown_capabilities(environment, runtime):
        yield _unknown_capability(unknown, environment, runtime, severity, refusal)
    for name, condition in variables.requirements(environment, runtime).items():
        answer = conditions.evaluate(condition, host.driver, host.gpus if host.driver else None)
        if answer is Answer.INVALID:
            term = conditions.invalid_term(condition)[:_LONGEST_TERM]
            fix = Manual("write terms such as cuda>=12.4, with no quotes and no spaces inside one")
            but = f"{term!r} is no term that the runtime can read"
            yield _refused(name, condition, severity, but, refusal, [fix])
        elif answer is Answer.UNMET and host.driver:
            # CUDA_VERSION describes the image. Only the legacy hook takes it for a demand.
            level = severity if enforced or name != "CUDA_VERSION" else Severity.NOTE
            models = some(list(dict.fromkeys(gpu.name for gpu in host.gpus or ())))
            but = f"the host has {drivers.describe(host.driver)}{models and f' and {models}'}"
            yield _refused(name, condition, level, but, refusal, _ways_out())
        elif answer is Answer.UNKNOWN:
            why = "it turns on what the host does not say; try --driver, and --gpu with a model"
            yield NotChecked(f"the image's {name}", why)


def _ways_out() -> list[Action]:
    waive = f"where the driver's other checks pass, start it with {variables.DISABLE}=1"
    return [Manual("upgrade the driver"), Manual("use an image for an older CUDA"), Manual(waive)]


def _refused(
    name: str, condition: str, severity: Severity, but: str, refusal: str, fixes: list[Action]
) -> Diagnostic:
    first, *others = (",".join(each)[:_LONGEST_TERM] for each in conditions.alternatives(condition))
    more = f" or one of {len(others):,} other conditions" if len(others) > 1 else ""
    asks = f"{first} or {others[0]}" if len(others) == 1 else f"{first}{more}"
    return Diagnostic(
        Rule.IMAGE_REQUIREMENT,
        severity,
        "",
        name,
        f"the image's {name} asks for {asks}, but {but}; {refusal}",
        fixes,
        {"condition": condition},
        (("needs", f"{asks}, by {name}"), ("but", but), ("so", refusal)),
    )


def _unknown_capability(
    unknown: list[str],
    environment: Mapping[str, str],
    runtime: Runtime,
    severity: Severity,
    refusal: str,
) -> Diagnostic:
    name, word = variables.CAPABILITIES, unknown[0][:_LONGEST_TERM]
    known = variables.known_capabilities(runtime)
    hint = suggestion(word, known) or f"; it knows {', '.join(known)} and all"
    message = f"the image's {name} has {word!r}, which is no capability: {refusal}{hint}"
    details = {"condition": environment[name]}
    fixes = [SetEnv(name, "all")]
    return Diagnostic(Rule.IMAGE_REQUIREMENT, severity, "", name, message, fixes, details)
