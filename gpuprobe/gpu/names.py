"""Lists of GPUs as users type them, with either vendor's names."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Gpu
from gpuprobe.model.rocm import AmdGpu

AnyGpu = Gpu | AmdGpu


def parse_gpus(text: str) -> tuple[AnyGpu, ...]:
    """The GPUs of a `--gpu` value: `H100`, `gfx942`, or a list such as `8.0;MI300X`."""
    from gpuprobe.gpu.nvidia.gpus import items_of

    items = items_of("--gpu", text)
    return tuple(dict.fromkeys(gpu for item in items for gpu in _of_item(item)))


def host_fields(gpus: Iterable[AnyGpu]) -> dict[str, Any]:
    """The fields of a `Host` that has just these."""
    listed = list(gpus)
    return {
        "gpus": tuple(each for each in listed if isinstance(each, Gpu)),
        "amd_gpus": tuple(each for each in listed if isinstance(each, AmdGpu)),
        "closed_devices": (),
    }


def _of_item(item: str) -> Iterable[AnyGpu]:
    from gpuprobe.gpu.nvidia import gpus as nvidia

    try:
        return nvidia.parse_gpus(item)
    except InputError:
        from gpuprobe.gpu.amd import gpus as amd

        if gpu := amd.gpu_named(item):
            return [gpu]
        if re.search(r"\s", item):
            with suppress(InputError):
                return list(_of_words(item.split()))
        if amd.looks_like_amd(item):
            raise amd.unknown_gpu(item) from None
        raise


def _of_words(words: list[str]) -> Iterator[AnyGpu]:
    for word in words:
        yield from _of_item(word)
