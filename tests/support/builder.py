"""Compiles small real libraries, programs and extension modules."""

import re
import subprocess
import sysconfig
from pathlib import Path

from tests.support.programs import require

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")

# Python.h takes most of a compile. These are the parts of the stable ABI that a module needs.
_MODULE = """
#ifdef __cplusplus
extern "C" {
#endif
void *PyModuleDef_Init(void *);
static struct {
    long count; void *type, *init; long index; void *copy;
    const char *name, *doc; long size; void *rest[5];
} definition = {1, 0, 0, 0, 0, "NAME", 0, 0, {0}};
__attribute__((visibility("default"))) void *PyInit_NAME(void) {
    return PyModuleDef_Init(&definition);
}
#ifdef __cplusplus
}
#endif
"""


class Builder:
    """Paths are relative to `root`. Each method returns the file that it made."""

    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def write(self, path, content=""):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def library(self, path, source=None, *, soname=True, versions=None, flags=(), **options):
        """A shared library. `soname` is a name, True for the file's own, or False for none."""
        name = Path(path).name
        if source is None:
            source = f"int {re.sub(r'[^A-Za-z0-9]', '_', name)}(void) {{ return 1; }}"
        flags = ["-shared", *flags]
        if soname:
            flags.append(f"-Wl,-soname,{name if soname is True else soname}")
        script = self.write(f"{path}.map", versions) if versions else None
        if script:
            flags.append(f"-Wl,--version-script={script}")
        library = self._link(path, source, flags=flags, **options)
        if script:
            script.unlink()
        return library

    def extension(self, path, source="", *, suffix=SUFFIX, **options):
        """An importable module: `extension("pkg/_C")`."""
        source += _MODULE.replace("NAME", Path(path).name)
        return self.library(f"{path}{suffix}", source, soname=False, **options)

    def program(self, path, source="int main(void) { return 0; }", *, flags=(), **options):
        flags = ["-Wl,--unresolved-symbols=ignore-in-shared-libs", *flags]
        return self._link(path, source, flags=flags, **options)

    def distribution(self, name, version, files=(), *, site="", requires=()):
        """The `.dist-info` that pip would write for these files."""
        folder = Path(site, f"{name.replace('-', '_')}-{version}.dist-info")
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        lines += [f"Requires-Dist: {each}" for each in requires]
        self.write(folder / "METADATA", "\n".join(lines) + "\n")
        self.write(folder / "INSTALLER", "pip\n")
        owned = [(self.root / site / file).relative_to(self.root / site) for file in files]
        return self.write(folder / "RECORD", "".join(f"{file},,\n" for file in owned)).parent

    def _link(
        self, path, source, *, flags, needs=(), rpath=None, runpath=None, cxx=False, compiler=None
    ):
        output = self.root / path
        output.parent.mkdir(parents=True, exist_ok=True)
        command = [require(compiler or ("g++" if cxx else "gcc")), "-fPIC", "-o", output]
        command += ["-x", "c++" if cxx else "c", "-", "-x", "none", "-Wl,--no-as-needed"]
        for linker in re.findall(r"-fuse-ld=(\w+)", " ".join(map(str, flags))):
            require(f"ld.{linker}")
        for library in map(Path, needs):
            command += [f"-L{library.parent}", f"-l:{library.name}"]
        if rpath is not None:
            command.append(f"-Wl,--disable-new-dtags,-rpath,{rpath}")
        if runpath is not None:
            command.append(f"-Wl,--enable-new-dtags,-rpath,{runpath}")
        done = subprocess.run([*command, *flags], input=source, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return output
