"""What `site` runs before any import: the code in `.pth` files, and `sitecustomize`."""

from __future__ import annotations

from gpuprobe.pyimport import imports
from gpuprobe.pyimport.context import Context
from gpuprobe.pyimport.raising import Kind
from gpuprobe.pyimport.values import Frame, Module


def run(at: Context) -> None:
    """A failure there is printed, and Python goes on."""
    state, fs = at.state, at.state.effects.finder.fs
    at = at._replace(caught=frozenset(Kind), may_swallow=True)
    for site in state.startup.site_packages:
        for path, outline in state.effects.sources.startup_code(site):
            module = Module("site", path, outline=outline)
            state.heap.create(module, {"__name__": "site", "sitedir": site})
            for statement in outline.body:
                inside = at.inside(Frame(module, None, {}))
                inside.perhaps(lambda at, each: at._replace(branched=False).run(each), [statement])
    stdlib = state.startup.stdlib
    if not (stdlib and fs.is_file(f"{stdlib}/sitecustomize.py")):  # As Debian's, which comes first.
        at.perhaps(imports.import_name, "sitecustomize", False)
