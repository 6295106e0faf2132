"""What the search needs of an architecture. Each of `x86_64/` and `aarch64/` has three modules
that answer to these, and each module is imported when it is first asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

from gpuprobe.model.host import AARCH64, X86_64

if TYPE_CHECKING:
    from gpuprobe.cpu.code import Code
    from gpuprobe.cpu.flow import DecodedFunction, Instruction, Share
    from gpuprobe.cpu.frame import Frame

MACHINES = (X86_64, AARCH64)
"""Those whose code is checked, as `uname -m` prints them."""


class Features(Protocol):
    """`features.py`: the extensions above the baseline."""

    @property
    def FEATURES(self) -> Mapping[str, Any]: ...

    @property
    def ORDINARY(self) -> frozenset[str]:
        """Those that a compiler's flag brings into ordinary code."""

    def in_order(self, features: Iterable[str]) -> list[str]: ...

    def title(self, feature: str) -> str: ...


class Patterns(Protocol):
    """`patterns.py`: what the bytes show with no decoder."""

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """The slot that the code at `address` jumps through, if it is a PLT entry."""

    def addresses_loaded(self, code: bytes, address: int) -> list[int]:
        """The addresses that the code at `address` seems to take, or to load a pointer from."""

    def main_of(self, code: Code, entry: int) -> int | None:
        """The C library's start-up code passes `main` as its first argument."""


class Decoder(Protocol):
    """`decoder.py`: instructions, one by one and a function at a time."""

    @property
    def LONGEST(self) -> int:
        """The bytes of an instruction, at most."""

    @property
    def ASKS_THE_SYSTEM(self) -> bool:
        """Programs learn the CPU's features from a call, rather than from an instruction."""

    @property
    def State(self) -> type[Frame]: ...

    def decode(self, data: bytes, address: int) -> Iterable[Instruction]: ...

    def flow_of(self, instruction: Instruction) -> int:
        """Its `ControlFlow`."""

    def needs_of(self, instruction: Instruction) -> frozenset[str]: ...

    def slot_of(self, instruction: Instruction) -> int | None:
        """The pointer that an indirect call or jump names by its address."""

    def spell(self, instruction: Instruction) -> str: ...

    def sweep(
        self, code: Code, start: int, body: bytes, listed: bool, cut: bool
    ) -> DecodedFunction:
        """Decodes from `start` until control leaves and no branch leads further.

        `listed` code is one function of the unwind table, and `cut` code goes on past `body`.
        """

    def data_used(self, code: Code, start: int, body: bytes) -> Iterator[int]:
        """The addresses that a function names relative to its own."""

    def shares(self, code: Code, guarded: Callable[[Collection[int]], Set[int]]) -> list[Share]:
        """The features that the whole file seems to be compiled for.

        `guarded` tells which of some functions test the CPU, or lie behind one of them that does.
        """


@cache
def features_for(machine: str) -> Features:
    return cast(Features, import_module(f"gpuprobe.cpu.{machine}.features"))


@cache
def patterns_for(machine: str) -> Patterns:
    return cast(Patterns, import_module(f"gpuprobe.cpu.{machine}.patterns"))


@cache
def decoder_for(machine: str) -> Decoder:
    return cast(Decoder, import_module(f"gpuprobe.cpu.{machine}.decoder"))


if TYPE_CHECKING:  # The type checker holds each module to its protocol.
    from gpuprobe.cpu.aarch64 import decoder as _d1, features as _f1, patterns as _p1  # noqa: I001
    from gpuprobe.cpu.x86_64 import decoder as _d2, features as _f2, patterns as _p2

    _ALL: tuple[tuple[Features, Patterns, Decoder], ...] = ((_f1, _p1, _d1), (_f2, _p2, _d2))
