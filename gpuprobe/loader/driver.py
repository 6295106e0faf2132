"""Moved to `gpuprobe.cuda.driver_names`."""

from gpuprobe.cuda.driver_names import is_driver_library, is_driver_symbol

__all__ = ["is_driver_library", "is_driver_symbol"]
