"""Runs the smoke kernel on each GPU, through the driver API."""

import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from gpuprobe.host.children.main import Tell

_THREADS = 128


class _CallFailed(Exception):
    """A failed call of the driver. Its one argument is the result to report."""


def run(tell: Tell, library: str, ptx: str, first: int) -> None:
    """Tells "doing" before each call, "count", and each GPU's "name N" and "result N"."""
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # so that the compiler is tried, and nothing written
    tell("doing", [None, "loading the library"])
    try:
        driver = _Driver(ctypes.CDLL(library), tell)
    except OSError as error:
        tell("result None", {"failure": f"the library does not load: {error}"})
        return
    count = c_int()
    try:
        driver.call("cuInit", 0)
        driver.call("cuDeviceGetCount", byref(count))
    except _CallFailed as failed:
        tell("result None", failed.args[0])
        return
    tell("count", count.value)
    for gpu in range(first, count.value):
        try:
            tell(f"result {gpu}", driver.launch(gpu, ptx))
        except _CallFailed as failed:
            tell(f"result {gpu}", failed.args[0])


class _Driver:
    """libcuda, with each call reported before it is made."""

    def __init__(self, library: ctypes.CDLL, tell: Tell) -> None:
        self._library = library
        self._tell = tell
        self._gpu: int | None = None

    def call(self, function: str, *arguments: Any) -> None:
        self._tell("doing", [self._gpu, function])
        if not hasattr(self._library, function):
            raise _CallFailed({"failure": f"the library has no {function}"})
        if code := getattr(self._library, function)(*arguments):
            name = c_char_p()
            if hasattr(self._library, "cuGetErrorName"):
                self._library.cuGetErrorName(code, byref(name))
            spelled = name.value.decode(errors="replace") if name.value else None
            raise _CallFailed({"call": function, "code": code, "name": spelled})

    def launch(self, gpu: int, ptx: str) -> dict[str, str]:
        self._gpu = gpu
        device, context, name = c_int(), c_void_p(), ctypes.create_string_buffer(256)
        self.call("cuDeviceGet", byref(device), gpu)
        self.call("cuDeviceGetName", name, len(name), device)
        self._tell(f"name {gpu}", name.value.decode(errors="replace"))
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)
        wrong = self._wrong_values(ptx)
        self.call("cuDevicePrimaryCtxRelease", device)
        return {"failure": f"{wrong} of the kernel's {_THREADS} results are wrong"} if wrong else {}

    def _wrong_values(self, ptx: str) -> int:
        module, kernel, memory = c_void_p(), c_void_p(), c_uint64()
        # A new seed each time, so that what an earlier run left in memory cannot pass.
        seed = c_uint32(int.from_bytes(os.urandom(3)) + 1)
        values = (c_uint32 * _THREADS)()
        size = c_size_t(ctypes.sizeof(values))
        self.call("cuModuleLoadData", byref(module), ptx.encode())
        self.call("cuModuleGetFunction", byref(kernel), module, b"smoke")
        self.call("cuMemAlloc_v2", byref(memory), size)
        parameters = (c_void_p * 2)(ctypes.addressof(memory), ctypes.addressof(seed))
        self.call("cuLaunchKernel", kernel, 1, 1, 1, _THREADS, 1, 1, 0, None, parameters, None)
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", values, memory, size)
        return sum(value != index * index + seed.value for index, value in enumerate(values))
