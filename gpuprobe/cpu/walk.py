"""Runs the walks and the shares, within their caps."""

from collections.abc import Collection, Iterator, Set

from gpuprobe.cpu.architecture import Features, features_for
from gpuprobe.cpu.code import AddressSpace, Code
from gpuprobe.cpu.graph import Graph
from gpuprobe.cpu.may import Guards, unguarded
from gpuprobe.cpu.must import MustWalk
from gpuprobe.cpu.records import Evidence, WalkResult
from gpuprobe.cpu.roots import Root, RootKind
from gpuprobe.model.cpu import Basis

CODE_BYTES = 8 << 20
"""Code reached from one file's roots. libtorch_cpu.so's reach 5 MB."""
STEPS = 200_000
"""Instructions that the must walk runs for one file."""
_QUICK_BYTES = 1 << 19
_MAIN_BYTES = 1 << 15
"""Only the start of a program can be proved to run."""

_Found = tuple[int, Evidence]
"""With the address of its instruction."""


class CodeAnalysis:
    """The must walk, the may walk and the shares, over one call graph."""

    def __init__(self, space: AddressSpace) -> None:
        self._space, self._graph = space, Graph(space)

    def features_in(self, function: int) -> Collection[str]:
        self._graph.reach((function,), 1)
        return self._graph.functions[function].sites or ()

    def of_shares(self, code: Code, roots: list[Root], lacking: Set[str]) -> WalkResult:
        def guarded(functions: Collection[int]) -> set[int]:
            # It is a constructor that stores what `__builtin_cpu_supports` reads.
            self._graph.reach((root.address for root in roots), _QUICK_BYTES)
            self._graph.reach(functions, _QUICK_BYTES)
            return Guards(self._graph, code.decoder).with_callees(functions)

        found = code.decoder.shares(code, guarded)
        evidence = (
            Evidence(Basis.SHARE, (feature,), remark=f"{wide} of {total} sampled functions")
            for feature, wide, total in found
            if feature in lacking
        )
        return WalkResult(tuple(evidence), met=frozenset(each.feature for each in found))

    def of_roots(
        self, code: Code, roots: list[Root], lacking: Set[str], *, quick: bool = False
    ) -> WalkResult:
        graph = self._graph
        loading = [root for root in roots if root.kind is not RootKind.MAIN]
        reach = graph.reach((r.address for r in loading), _QUICK_BYTES if quick else CODE_BYTES)
        main = graph.reach((r.address for r in roots if r.kind is RootKind.MAIN), _MAIN_BYTES)
        reached = reach.callers | main.callers
        sites = {each: held for each in reached if (held := graph.functions[each].sites)}
        met = frozenset(feature for held in sites.values() for feature in held)
        left, steps = met.intersection(lacking), STEPS
        found: list[_Found] = []
        guards, table = Guards(graph, code.decoder), features_for(code.machine)
        # A proof names the first instruction that the CPU lacks. There may be more behind it.
        while left:
            holders = (each for each, held in sites.items() if not left.isdisjoint(held))
            suspects = graph.leading_to(holders, reached)
            must = MustWalk(self._space, code.machine, left, suspects, steps)
            proof, steps = self._prove(must, roots, guards), must.budget
            if proof is None:
                found += self._unguarded_uses(loading, guards, suspects, left, table)
                break
            found.append(proof)
            left -= {proof[1].features[0]}
        evidence = filter(None, (self._with_location(code, *each) for each in found))
        return WalkResult(tuple(evidence), reach.capped or steps < 0, met)

    def _prove(self, must: MustWalk, roots: list[Root], guards: Guards) -> _Found | None:
        for root in roots:
            if root.address in must.suspects and (blocked := must.prove(root)):
                features = tuple(must.in_order(blocked.hits))
                raises = blocked.fails_import and guards.tests_cpu(root.address)
                evidence = Evidence(Basis.MUST, features, root=root.kind, raises=raises)
                return blocked.hits[features[0]], evidence
        return None

    def _unguarded_uses(
        self,
        roots: list[Root],
        guards: Guards,
        suspects: Set[int],
        lacking: Set[str],
        table: Features,
    ) -> Iterator[_Found]:
        wanted = set(table.ORDINARY & lacking)
        seen: set[int] = set()
        for root in (each for each in roots if each.address in suspects):
            for sites in unguarded(self._graph, guards, root.address, suspects, seen):
                for feature in table.in_order(wanted.intersection(sites)):
                    wanted.remove(feature)
                    yield sites[feature], Evidence(Basis.MAY, (feature,), root=root.kind)

    def _with_location(self, walked: Code, address: int, evidence: Evidence) -> Evidence | None:
        code = self._space.at(address)
        if code is None or code.elf not in walked.scope:
            return None
        holder = None if code.elf is walked.elf else walked.scope.index(code.elf)
        return evidence._replace(holder=holder, address=address - code.base)
