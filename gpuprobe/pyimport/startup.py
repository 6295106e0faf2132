"""What `site` runs before any import: the code in `.pth` files, and `sitecustomize`."""

from __future__ import annotations

from gpuprobe.pyimport import imports
from gpuprobe.pyimport.context import Context
from gpuprobe.pyimport.outline import Outline
from gpuprobe.pyimport.raising import Kind
from gpuprobe.pyimport.values import Frame, Module

_CODE = ("import ", "import\t")


def run(at: Context) -> None:
    """A failure there is printed, and Python goes on."""
    state, fs = at.state, at.state.effects.finder.fs
    at = at._replace(caught=frozenset(Kind), may_swallow=True)
    for site in state.startup.site_packages:
        for name in sorted(n for n in fs.names(site) if n.endswith(".pth") and n[0] != "."):
            lines = (fs.read_text(f"{site}/{name}") or "").removeprefix("\ufeff").splitlines()
            if any(line.startswith(_CODE) for line in lines):
                text = "\n".join(line if line.startswith(_CODE) else "" for line in lines)
                module = Module("site", f"{site}/{name}", outline=Outline(text))
                state.heap.create(module, {"__name__": "site", "sitedir": site})
                for statement in module.outline.body if module.outline else ():
                    inside = at.inside(Frame(module, None, {}))
                    inside.perhaps(
                        lambda at, each: at._replace(branched=False).run(each), [statement]
                    )
    stdlib = state.startup.stdlib
    if not (stdlib and fs.is_file(f"{stdlib}/sitecustomize.py")):  # As Debian's, which comes first.
        at.perhaps(imports.import_name, "sitecustomize", False)
