"""Asks NVML one question at a time. One that hangs is left behind, in its thread."""

import ctypes
import sys
import threading
from collections.abc import Callable
from typing import Any

from gpuprobe.host.children.main import Tell

_PATIENCE = 0.2
"""Seconds before the next question is asked without waiting for the answer."""
_MOST_GPUS = 256


def run(tell: Tell, library: str, pynvml_folder: str, skip: list[str]) -> None:
    """Tells "asking", then the question's key with its "value", or its "error" and "code"."""
    sys.path.append(pynvml_folder)
    import pynvml

    threads: list[threading.Thread] = []
    answers: dict[str, Any] = {}

    def answer(key: str, question: Callable[[], Any]) -> None:
        try:
            answers[key] = question()
        except Exception as error:  # pynvml's own, and whatever garbage does to its decoding
            tell(key, {"error": _text(error), "code": getattr(error, "value", None)})
        else:
            tell(key, {"value": answers[key]})

    def ask(key: str, question: Callable[[], Any], patience: float | None = _PATIENCE) -> None:
        if key not in skip:
            tell("asking", key)
            threads.append(threading.Thread(target=answer, args=(key, question), daemon=True))
            threads[-1].start()
            threads[-1].join(patience)

    def start() -> bool:
        # pynvml would search for the library by name, and might find a stub or a build's copy.
        pynvml.nvmlLib = ctypes.CDLL(library)
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError_FunctionNotFound:  # drivers before nvmlInitWithFlags
            if code := pynvml.nvmlLib.nvmlInit_v2():
                raise pynvml.NVMLError(code) from None
        return True

    def count() -> Any:
        if (found := pynvml.nvmlDeviceGetCount()) > _MOST_GPUS:
            raise ValueError(f"{found} is not believable")
        return found

    def ask_of_gpu(index: int) -> None:
        def handle() -> Any:
            return pynvml.nvmlDeviceGetHandleByIndex(index)

        ask(f"capability {index}", lambda: pynvml.nvmlDeviceGetCudaComputeCapability(handle()))
        ask(f"name {index}", lambda: _text(pynvml.nvmlDeviceGetName(handle())))
        ask(f"memory {index}", lambda: pynvml.nvmlDeviceGetMemoryInfo(handle()).total)

    def cuda_level() -> Any:
        try:
            return pynvml.nvmlSystemGetCudaDriverVersion_v2()
        except pynvml.NVMLError:  # that one reads libcuda, which a container may lack
            return pynvml.nvmlSystemGetCudaDriverVersion()

    ask("start", start, patience=None)
    if "start" not in answers:
        return
    ask("driver", lambda: _text(pynvml.nvmlSystemGetDriverVersion()))
    ask("CUDA level", cuda_level)
    ask("count", count, patience=None)
    for index in range(answers.get("count", 0)):
        ask_of_gpu(index)
    for thread in threads:
        thread.join()


def _text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value))[:200]
