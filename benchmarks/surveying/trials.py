"""Takes one environment through its breaks, and writes down both opinions on each."""

import json
import os
from contextlib import nullcontext
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.surveying import breaks, installs, opinions


class Trials:
    """Of one installed environment. Each is a plain record, which `tally` judges."""

    def __init__(self, folder, recipe, *, blind):
        self._folder, self._recipe, self._blind = folder, recipe, blind
        self._intact, self._known = {}, {}
        self._memory = installs.spare_of(folder) / "imports.json"
        self._imports = json.loads(self._memory.read_text()) if self._memory.exists() else {}
        top = installs.top_of(folder)
        self._installed = installs.distributions(top)
        self._owners = {
            str(top / path): name
            for name, each in self._installed.items()
            for path in each.files
            if ".so" in path
        }

    def run(self, draws, only):
        """`only` narrows the run to some modules, and leaves out the whole environment."""
        modules = self._recipe["modules"]
        for module in modules:
            self._intact[module] = self._import("intact", module, {})
        fatal = []
        for module, victims in self._draw(draws):
            if only and module not in only:
                continue
            yield self._try("intact", "intact", module, nullcontext({}))
            for path in victims:
                removal = breaks.removed(self._folder, [path])
                state = f"without {os.path.relpath(path, installs.top_of(self._folder))}"
                yield (trial := self._try("removal", state, module, removal))
                fatal += [path] if trial["error"] else []
        for kind, breaking in (("swap", breaks.swapped), ("shadow", breaks.shadowed)):
            for key, module in self._recipe.get(kind, {}).items():
                if not only or module in only:
                    change = breaking(self._folder, key.split())
                    trial = self._try(kind, f"{kind} {key}", module, change)
                    yield trial | {"packages": [installs.name_of(each) for each in key.split()]}
        if modules and not (only or self._blind):
            yield from self._whole(fatal)

    def _draw(self, draws):
        """The interpreter's own files are spared, and those of the modules before each."""
        spared = self._recipe.get("spare", ())
        taken = {
            path
            for path, owner in self._owners.items()
            if any(fnmatch(owner, each) for each in spared)
        }
        for module, real in self._intact.items():
            own = {path for path in real.mapped if path.startswith(f"{self._folder}/")}
            fresh = {path for path in own - taken if "/lib-dynload/" not in path}
            taken |= own
            yield module, [] if real.error else map(Path, breaks.victims(module, fresh, draws))

    def _try(self, kind, state, module, breaking):
        with breaking as variables:
            real = self._import(state, module, variables)
            found = self._check(module, variables)
        before = (
            self._intact[module].refusals if kind != "intact" and module in self._intact else []
        )
        if kind == "intact":
            self._known[module] = [each["message"] for each in (*found.errors, *found.warnings)]
        owners = {self._owners.get(path) for path in real.mapped if kind == "intact"} - {None}
        return {
            "kind": kind,
            "state": state,
            "module": module,
            "error": real.error,
            "refusals": [each for each in real.refusals if each not in before],
            "distributions": {name: self._installed[name].version for name in sorted(owners)},
            "known": [] if kind == "intact" else self._known.get(module, []),
            **found._asdict(),
        }

    def _whole(self, fatal):
        """One check of the intact environment, and one without every file that was needed."""
        found = self._check(None, {})
        unconfirmed = [f for f in found.errors if not opinions.is_confirmed(self._folder, f, {})]
        names = {path.name: breaks.names_of(path) for path in fatal}
        with breaks.removed(self._folder, fatal):
            broken = self._check(None, {}) if fatal else found
        told = json.dumps(broken.errors)
        yield found._asdict() | {
            "kind": "whole",
            "state": "intact",
            "module": "",
            "unconfirmed": unconfirmed,
            "removed": len(fatal),
            "unnamed": [name for name in names if not any(each in told for each in names[name])],
            "trouble": found.trouble or broken.trouble,
        }

    def _check(self, module, variables):
        if self._blind:
            return opinions.Check([], [], "", 0)
        return opinions.check(self._folder, module, variables)

    def _import(self, state, module, variables):
        """A kept environment remembers its real imports, which no change of gpuprobe alters."""
        if (key := f"{module}, {state}") not in self._imports:
            self._imports[key] = opinions.really_import(self._folder, [module], variables)
            self._memory.write_text(json.dumps(self._imports))
        return opinions.Import(*self._imports[key])
