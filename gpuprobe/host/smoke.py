"""The smoke test: starts CUDA in a child process, and runs one small kernel on each GPU."""

from collections.abc import Iterator, Sequence
from typing import Any

from gpuprobe.host.child import run_job
from gpuprobe.model.driver_stack import DriverStack
from gpuprobe.model.machine import Launch, SmokeTest
from gpuprobe.tables import table, text

_NO_DEVICE = 100
_MOST_GPUS = 256


def smoke_test(stack: DriverStack, seconds: float) -> SmokeTest:
    """With the libcuda that a program would get, be it a stub."""
    if not stack.cuda_files:
        return SmokeTest(None, ())
    library = stack.cuda_files[0].path
    return SmokeTest(library, tuple(_launches(library, stack.library_path, seconds)))


def _launches(library: str, library_path: Sequence[str], seconds: float) -> Iterator[Launch]:
    """After a GPU that hangs or crashes its child, a new child goes on with the next."""
    gpu = 0
    while True:
        first = gpu
        arguments = {"library": library, "ptx": text("host/smoke.ptx"), "first": first}
        facts, failure, timed_out = run_job("smoke", arguments, library_path, seconds)
        _, step = facts.get("doing", (None, "Python's start"))
        stopped = {"failure": f"the driver {failure} in {step}"}
        if not facts.get("count"):
            none = stopped if failure else {"call": "cuDeviceGetCount", "code": _NO_DEVICE}
            yield _launch(None, "", facts.get("result None", none))
            return
        count = min(facts["count"], _MOST_GPUS)
        while gpu < count and f"result {gpu}" in facts:
            yield _launch(gpu, facts.get(f"name {gpu}", ""), facts[f"result {gpu}"])
            gpu += 1
        # A GPU is not blamed for the time that those before it took.
        if gpu < count and not (timed_out and gpu > first):
            yield _launch(gpu, facts.get(f"name {gpu}", ""), stopped)
            gpu += 1
        if gpu >= count:
            return


def _launch(gpu: int | None, name: str, result: dict[str, Any]) -> Launch:
    if "code" not in result:
        return Launch(gpu, name, result.get("failure"))
    code = result["code"]
    listed, meaning, fix = table("host/cuda_errors.json")["rows"].get(str(code), (None, None, None))
    error_name = listed or result.get("name")
    error = f"{error_name} (error {code})" if error_name else f"error {code}"
    return Launch(gpu, name, f"{result['call']} gives {error}", code, error_name, meaning, fix)
