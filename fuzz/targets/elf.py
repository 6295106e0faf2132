"""ELF headers and tables: dynamic section, hashes, symbols, versions, relocations and notes."""

from fuzz import mutations
from fuzz.commands import Commands, one_in
from gpuprobe.elf import relocations
from gpuprobe.elf.demangle import demangle
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import read_elf
from gpuprobe.elf.notes import declared_level, dlopen_notes
from gpuprobe.gpu.nvidia import stubs
from gpuprobe.model.errors import LimitError

_SOURCE = r"""
int base(void), _ZN2ns4lostEi(int);
__thread int local __attribute__((tls_model("initial-exec")));
int one(void) { return base() + local; }
int cuInit(void) { return 34; }
__attribute__((constructor)) static void start(void) { local = _ZN2ns4lostEi(one()); }
__attribute__((used, aligned(4), section(".note.dlopen"))) static const struct {
    unsigned name, size, kind; char owner[4], text[52];
} note = {4, 52, 0x407c0c0a, "FDO", "[{\"soname\":[\"libz.so.1\"],\"priority\":\"required\"}]"};
"""
_SMALL = ["-nostdlib", "-O1", "-Wl,-z,noseparate-code,-z,norelro,-z,x86-64-v2"]


class Target:
    mutate = staticmethod(mutations.of_fields)

    def __init__(self, build):
        def seed(*flags, bits="-m64"):
            base = build.library(f"{bits}/libbase.so", **_base([*_SMALL, bits]))
            options = {"needs": [base], "runpath": "$ORIGIN", "flags": [*_SMALL, bits, *flags]}
            return build.library("libone.so", _SOURCE, versions="ONE_1 { *; };", **options)

        self.seeds = [
            seed("-Wl,--hash-style=gnu").read_bytes(),
            seed("-Wl,--hash-style=sysv,-z,now").read_bytes(),
            seed("-Wl,--hash-style=both", bits="-m32").read_bytes(),
        ]
        # It is read as a library that another needs, and binds to one itself.
        one = build.library("lib/libone.so", _SOURCE, versions="ONE_1 { *; };")
        build.library("lib/libbase.so", **_base(_SMALL))
        source = "int one(void); int top(void) { return one(); }"
        self._top = build.library("lib/libtop.so", source, needs=[one], runpath="$ORIGIN")
        self._file, self._commands = one, Commands(build)

    def run(self, data):
        self._file.write_bytes(data)
        if one_in(8, data):
            self._commands.one_for(data, self._file.parent, self._top)
        try:
            _read_all(self._file)
        except (BadElfError, LimitError):
            return False
        return True


def _base(flags):
    return {"source": "int base(void) { return 1; }", "versions": "B_1 { *; };", "flags": flags}


def _read_all(path):
    elf = read_elf(path)
    with elf.source:
        str(elf.architecture), declared_level(elf.notes), list(dlopen_notes(elf.notes))
        stubs.is_stub(elf), stubs.forward_compatibility(elf), stubs.driver_version(elf)
        symbols = elf.symbols
        for name, found in symbols.find([b"one", b"local", b"absent"]).items():
            assert set(found) <= set(symbols.exports[name]) | {symbols[0]}
        for symbol in symbols.imports.values():
            demangle(symbol.name)
        symbols.export_names, symbols.at(0x500)
        list(relocations.plt_relocations(elf)), list(relocations.data_relocations(elf))
        full = elf.full_symbols()
        full.named([b"one"]), full.containing(0x500), full.names_with(b"on")
