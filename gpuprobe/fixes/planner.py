"""Finds the fewest steps that mend a build, by trying each on an overlay and checking again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from gpuprobe.fixes.actions import (
    Action,
    EditLibraryPath,
    Install,
    OtherRelease,
    Patch,
    SetEnv,
    Symlink,
)
from gpuprobe.fixes.effects import Effect, Fetch
from gpuprobe.fixes.plan import Step
from gpuprobe.model.build import Installer
from gpuprobe.model.finding import Finding
from gpuprobe.model.phrases import some

_MOST_CHECKS = 100


class Repair(NamedTuple):
    """An action that a script can carry out."""

    action: Action
    """In the target's own paths."""
    shown: Action
    """In the user's."""
    at_hand: bool = True
    """False where the program that it runs is known to be absent."""


class Fault(NamedTuple):
    """A finding that fails the check, on one host."""

    finding: Finding
    repairs: tuple[Repair, ...]
    """Alternatives, the best first."""

    @property
    def key(self) -> tuple[str, ...]:
        return self.finding.host, self.finding.rule, self.finding.file, self.finding.subject

    @property
    def state(self) -> tuple[str, ...]:
        """It changes when a step mends a part of the fault."""
        return *self.key, self.finding.message


class Trial(NamedTuple):
    """One check of the build."""

    faults: tuple[Fault, ...]
    loading: frozenset[tuple[str, str]] = frozenset()
    """The entry points that load, each with its host."""
    failing: frozenset[tuple[str, str]] = frozenset()
    unused: frozenset[tuple[str, str]] = frozenset()
    """Those of the failing that nothing loads."""
    hosts: tuple[str, ...] = ()


class _Choice(NamedTuple):
    """A step, before those that one command can do are joined."""

    effect: Effect
    shown: Action
    faults: tuple[Fault, ...]
    verified: bool
    at_hand: bool = True


class Planner:
    """`check` judges the build with some effects applied. `fetch` supplies an install's files."""

    def __init__(self, check: Callable[[tuple[Effect, ...]], Trial], fetch: Fetch) -> None:
        self._check, self._fetch = cache(check), fetch
        self._chosen: list[_Choice] = []
        self._seen: set[tuple[str, ...]] = set()

    def plan(self) -> tuple[list[Step], list[Finding]]:
        """The steps, and the findings that are left."""
        while self._check.cache_info().misses < _MOST_CHECKS:
            waiting = [each for each in self._open(self._chosen) if each.state not in self._seen]
            if not waiting:
                break
            # What can be verified goes first, while the overlay holds only real files.
            fault = min(waiting, key=lambda f: bool(f.repairs) and _is_install(f.repairs[0]))
            self._seen.add(fault.state)
            if choice := self._choose(fault):
                self._chosen.append(choice)
        self._drop_needless()
        return _steps(self._chosen), [each.finding for each in self._open(self._chosen)]

    def _trial(self, chosen: Sequence[_Choice], *more: Effect) -> Trial:
        effects = (*(each.effect for each in chosen), *more)
        return self._check(tuple(each for each in effects if each.is_real or each.is_promise))

    def _open(self, chosen: Sequence[_Choice]) -> list[Fault]:
        """A step whose outcome is unknown is taken to mend each fault that asks for it."""
        blind = [c.effect.action for c in chosen if not (c.effect.is_real or c.effect.is_promise)]
        return [f for f in self._trial(chosen).faults if not any(_asks(f, a) for a in blind)]

    def _choose(self, fault: Fault) -> _Choice | None:
        """A change of packages where the rule prefers one, else the edit that leaves least."""
        taken = {_substance(each.effect.action) for each in self._chosen}
        repairs = [each for each in fault.repairs if _substance(each.action) not in taken]
        edits = [each for each in repairs if Effect(each.action).is_real]
        for repair in repairs:
            if repair not in edits:
                choice = next(self._ways(fault, repair), None)
            else:
                ways = (way for each in edits for way in self._ways(fault, each))
                choice = min(ways, key=self._cost, default=None)
            if choice:
                return choice
        return None

    def _cost(self, choice: _Choice) -> tuple[bool, int]:
        return not choice.at_hand, len(self._trial(self._chosen, choice.effect).faults)

    def _ways(self, fault: Fault, repair: Repair) -> Iterator[_Choice]:
        action, fetched = repair.action, False
        for install, wheels in self._fetch(action) if isinstance(action, Install) else ():
            fetched = True
            yield from self._tried(fault, Effect(install, wheels), install)
        if fetched or (isinstance(action, OtherRelease) and action.search):
            return
        askers = tuple(each for each in self._open(self._chosen) if _asks(each, action))
        for_system = isinstance(action, Install) and action.installer is Installer.SYSTEM
        effect = Effect(action, (), frozenset(f.finding.host for f in askers if for_system))
        if effect.is_real or effect.is_promise:
            ways = self._tried(fault, effect, repair.shown)
            yield from (each._replace(at_hand=repair.at_hand) for each in ways)
        else:
            yield _Choice(effect, repair.shown, askers, False)

    def _tried(self, fault: Fault, effect: Effect, shown: Action) -> Iterator[_Choice]:
        """The step, if it helps, breaks nothing that loads, and undoes no step before it."""
        before, after = self._trial(self._chosen), self._trial(self._chosen, effect)
        keys, states = {each.key for each in after.faults}, {each.state for each in after.faults}
        helps = fault.state not in states if effect.is_promise else fault.key not in keys
        broken = before.loading & after.failing
        if isinstance(shown, OtherRelease):
            broken -= after.unused  # The old build's libraries stay behind.
            # It may fall short in another way, or another file.
            asked = (repair.action for each in after.faults for repair in each.repairs)
            helps &= not any(
                isinstance(a, OtherRelease) and a.family == shown.family for a in asked
            )
        if isinstance(shown, SetEnv) and shown.risk:  # It would hold on every host of the run.
            asking = {each.finding.host for each in before.faults if _asks(each, shown)}
            helps &= len(asking) >= len(before.hosts)
        mended = {f.key for each in self._chosen for f in each.faults}
        undone = keys & mended - {each.key for each in before.faults}
        if helps and not undone and not broken:
            real = effect.is_real and not any(each.effect.is_promise for each in self._chosen)
            yield _Choice(
                effect, shown, (*(f for f in before.faults if f.state not in states),), real
            )

    def _drop_needless(self) -> None:
        """A later step may mend what an earlier one was taken for."""
        for choice in self._chosen[:-1]:
            if self._check.cache_info().misses >= _MOST_CHECKS:
                return
            others = [each for each in self._chosen if each is not choice]
            left = {each.state for each in self._open(self._chosen)}
            if {each.state for each in self._open(others)} <= left:
                faults = (*choice.faults, *others[-1].faults)
                self._chosen = [*others[:-1], others[-1]._replace(faults=faults)]


def _is_install(repair: Repair) -> bool:
    return isinstance(repair.action, Install)


def _substance(action: Action) -> tuple[str, ...]:
    """One package may be asked for by several libraries."""
    return action.shell(), *(action.provides if isinstance(action, Install) else ())


def _asks(fault: Fault, action: Action) -> bool:
    return any(each.action.shell() == action.shell() for each in fault.repairs)


def _steps(chosen: Sequence[_Choice]) -> list[Step]:
    joined: dict[object, _Choice] = {}
    for choice in sorted(chosen, key=lambda each: _phase(each.shown)):
        key: object = choice.shown
        if isinstance(install := choice.shown, Install) and not (
            install.source or install.replaces
        ):
            key = install.tool, install.verb, install.flags, install.index, choice.verified
        if (first := joined.get(key)) and isinstance(first.shown, Install):
            assert isinstance(install, Install)
            names = tuple(dict.fromkeys((*first.shown.requirements, *install.requirements)))
            both = replace(first.shown, requirements=names)
            choice = _Choice(Effect(both), both, first.faults + choice.faults, choice.verified)
        joined[key] = choice
    return list(map(_step, joined.values()))


def _phase(action: Action) -> int:
    """An install would overwrite a patch, and a variable could mislead the installers."""
    if isinstance(action, Install):
        return {Installer.SYSTEM: 0, Installer.CONDA: 1}.get(action.installer, 2)
    kinds = (Symlink, Patch, SetEnv | EditLibraryPath)
    return next((at for at, kind in enumerate(kinds, 3) if isinstance(action, kind)), 0)


def _is_twin(action: Action, taken: Action) -> bool:
    """A package in place of the one at fault, which would spare the system a change."""
    spared = isinstance(taken, Install) and taken.installer is Installer.SYSTEM
    return spared and isinstance(action, Install) and bool(action.replaces)


def _step(choice: _Choice) -> Step:
    findings = tuple(each.finding for each in choice.faults)
    first, *others = dict.fromkeys(each.message for each in findings)
    subjects = dict.fromkeys(each.subject for each in findings if each.message in others)
    subjects.pop(findings[0].subject, None)
    why = first + (f"; likewise {some(list(subjects))}" if subjects else "")
    offers = (r.shown for f in choice.faults for r in f.repairs if _is_twin(r.shown, choice.shown))
    why += "".join(f"; or, {each}" for each in dict.fromkeys(offers))
    why += "" if choice.at_hand else "; install patchelf 0.18 or newer first"
    risk = choice.shown.risk if isinstance(choice.shown, SetEnv) else ""
    why += risk and f"; {risk}"
    verified = choice.verified and choice.at_hand and not risk
    return Step(choice.shown.shell(), why, verified, choice.effect.action, findings)
