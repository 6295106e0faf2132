"""What a traced import cannot do without."""

from __future__ import annotations

from gpuprobe.pyimport.values import Module


def needed_modules(root: Module) -> dict[Module, Module]:
    """Each, from the root of a trace, with the one that first asks for it."""
    reached, pending = {root: root}, [root]
    for module in pending:
        new = [each for each in module.needs if each not in reached]
        reached |= dict.fromkeys(new, module)
        pending += new
    return reached
