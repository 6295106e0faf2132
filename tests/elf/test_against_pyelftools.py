"""The reader and pyelftools agree, on each class, byte order, linker and hash table."""

import struct
import sys

import pytest
from elftools.elf.elffile import ELFFile

from gpuprobe.elf import relocations
from gpuprobe.elf.file import read_elf
from tests.support.builder import Builder

# Each clang target, with the name that gpuprobe gives its architecture.
TARGETS = {
    "x86_64-linux-gnu": "x86_64",
    "i686-linux-gnu": "i686",
    "aarch64-linux-gnu": "aarch64",
    "aarch64_be-linux-gnu": "aarch64 (64-bit, big-endian)",
    "armv7-linux-gnueabihf": "armv7l",
    "powerpc-linux-gnu": "ppc",
    "powerpc64-linux-gnu": "ppc64",
    "riscv64-linux-gnu": "riscv64",
}
BUILDS = [(target, style) for target in (*TARGETS, "gcc") for style in ("gnu", "sysv")]
# MIPS has no GNU hash table, and its 64-bit relocations have a layout of their own.
BUILDS += [("mips-linux-gnu", "sysv"), ("mips64el-linux-gnuabi64", "sysv")]

DEPENDENCY = "int called(void) { return 1; } int datum = 2;"
SOURCE = """
extern int called(void), datum, nowhere(void);
extern int perhaps(void) __attribute__((weak));
__thread int per_thread = 1;
int table[4] = {1}, *pointer = &datum;
static int own;
int *relative = &own;
__attribute__((weak)) int overridable(void) { return 0; }
__attribute__((visibility("hidden"))) int concealed(void) { return 3; }
__attribute__((visibility("protected"))) int guarded(void) { return 4; }
int old(void) { return 5; }
int new(void) { return called() + nowhere() + (perhaps ? perhaps() : datum); }
__asm__(".symver old, twice@OWN_1");
__asm__(".symver new, twice@@OWN_2");
""" + "".join(f"int filler_{n} = {n};\n" for n in range(300))


def _without_sections(file):
    content = bytearray(file.read_bytes())
    wide = content[4] == 2
    struct.pack_into("Q" if wide else "I", content, 40 if wide else 32, 0)
    struct.pack_into("3H", content, 58 if wide else 46, 0, 0, 0)
    bare = file.with_suffix(".bare")
    bare.write_bytes(content)
    return bare


@pytest.fixture(scope="module", params=BUILDS, ids="-".join)
def library(request, tmp_path_factory):
    target, style = request.param
    build = Builder(tmp_path_factory.mktemp("elf"))
    options = {"flags": ["-nostdlib", f"-Wl,--hash-style={style}"]}
    if target != "gcc":
        options["flags"] += [f"--target={target}", "-fuse-ld=lld"]
        options["compiler"] = "clang"
    dependency = build.library("libdep.so.1", DEPENDENCY, versions="DEP_1 { *; };", **options)
    return build.library(
        f"{target}/libown.so.2",
        SOURCE,
        versions="OWN_1 { table; }; OWN_2 { guarded; } OWN_1;",
        needs=[dependency],
        runpath="$ORIGIN/..:/opt/lib",
        **options,
    )


@pytest.fixture
def oracle(library):
    with open(library, "rb") as stream:
        yield ELFFile(stream)


@pytest.fixture(params=["with-sections", "without-sections"])
def elf(request, library):
    return read_elf(library if request.param == "with-sections" else _without_sections(library))


def _rows(oracle, section):
    """A table's symbols, with the numbers that pyelftools turns into names."""
    kinds = {"STT_NOTYPE": 0, "STT_OBJECT": 1, "STT_FUNC": 2, "STT_SECTION": 3, "STT_FILE": 4}
    kinds |= {"STT_TLS": 6, "STT_LOOS": 10}
    return [
        (
            each.name.encode(),
            each["st_value"],
            each["st_size"],
            kinds[each["st_info"]["type"]],
            {"STB_LOCAL": 0, "STB_GLOBAL": 1, "STB_WEAK": 2}[each["st_info"]["bind"]],
            {"STV_DEFAULT": 0, "STV_HIDDEN": 2, "STV_PROTECTED": 3}[each["st_other"]["visibility"]],
            {"SHN_UNDEF": 0, "SHN_ABS": 0xFFF1}.get(each["st_shndx"], each["st_shndx"]),
        )
        for each in oracle.get_section_by_name(section).iter_symbols()
    ]


def test_header_and_segments(elf, oracle, library):
    fields = ("p_flags", "p_offset", "p_vaddr", "p_filesz", "p_memsz", "p_align")

    assert elf.architecture[1:] == (oracle.elfclass, oracle.little_endian)
    assert [each[1:] for each in elf.segments] == [
        tuple(segment[name] for name in fields) for segment in oracle.iter_segments()
    ]
    assert len(elf.loads) == len(list(oracle.iter_segments("PT_LOAD")))
    if library.parent.name in TARGETS:
        assert str(elf.architecture) == TARGETS[library.parent.name]


def test_dynamic_section(elf, oracle):
    tags = list(oracle.get_section_by_name(".dynamic").iter_tags())

    assert [value for _, value in elf.dynamic] == [tag["d_val"] for tag in tags[:-1]]
    assert (elf.needed, elf.soname) == (("libdep.so.1",), "libown.so.2")
    assert (elf.rpath, elf.runpath) == (None, "$ORIGIN/..:/opt/lib")


def test_dynamic_symbols(elf, oracle):
    symbols = [elf.symbols[index] for index in range(elf.symbols.count)]

    assert [each[:7] for each in symbols] == _rows(oracle, ".dynsym")
    assert {each.name for each in elf.symbols.imports.values()} == {
        *(b"called", b"datum", b"nowhere", b"perhaps")
    }


def test_versions(elf, oracle):
    needs = {
        node["vna_other"]: (library.name, node.name, False)
        for library, nodes in oracle.get_section_by_name(".gnu.version_r").iter_versions()
        for node in nodes
    }
    definitions = oracle.get_section_by_name(".gnu.version_d").iter_versions()
    nodes = {each["vd_ndx"]: next(names).name for each, names in definitions}
    nodes[0] = nodes.pop(1)
    reserved = {"VER_NDX_LOCAL": 0, "VER_NDX_GLOBAL": 1}
    table = oracle.get_section_by_name(".gnu.version").iter_symbols()

    assert (elf.symbols.needs, elf.symbols.nodes) == (needs, nodes)
    assert [elf.symbols[index].version for index in range(elf.symbols.count)] == [
        reserved.get(each["ndx"], each["ndx"]) for each in table
    ]
    assert {each.node for each in elf.symbols.find([b"twice"])[b"twice"]} == {"OWN_1", "OWN_2"}
    assert {each.name: each.node for each in elf.symbols.imports.values()}[b"called"] == "DEP_1"


def test_lookup_finds_the_exports_and_nothing_else(elf, oracle):
    exports = {row[0] for row in _rows(oracle, ".dynsym") if row[6] and row[4]}
    absent = {b"concealed", b"called", b"", *(name + b"_" for name in exports)} - exports

    assert {b"per_thread", b"overridable", b"guarded", b"filler_299"} <= exports
    assert set(elf.symbols.find(exports | absent)) == exports == set(elf.symbols.exports)
    assert {name for name in elf.symbols.export_names if b"ler_29" in name} == {
        name for name in exports if b"ler_29" in name
    }


def test_relocations(elf, oracle):
    tables = oracle.get_section_by_name(".dynamic").get_relocation_tables()
    expected = {"JMPREL": [], "data": []}
    for name, table in tables.items():
        expected[name if name == "JMPREL" else "data"] += [
            (
                each["r_offset"],
                each["r_info_type"],
                each["r_info_sym"],
                each.entry.get("r_addend", 0),
            )
            for each in table.iter_relocations()
        ]

    assert list(relocations.plt_relocations(elf)) == expected["JMPREL"]
    assert list(relocations.data_relocations(elf, relative=True)) == expected["data"]
    assert [each for each in relocations.data_relocations(elf) if each.symbol] == [
        each for each in expected["data"] if each[2]
    ]


def test_sections_and_the_full_symbol_table(library, oracle):
    elf = read_elf(library)
    concealed = elf.full_symbols().named([b"concealed", b"called"])

    assert {name: section[1:] for name, section in elf.sections.items()} == {
        each.name: (each["sh_addr"], each["sh_offset"], each["sh_size"])
        for each in oracle.iter_sections()
    }
    full = elf.full_symbols()
    for row in _rows(oracle, ".symtab"):
        assert row in [each[:7] for each in full.at(row[1])]
    assert list(concealed) == [b"concealed"]
    assert not concealed[b"concealed"].exported


def test_a_file_without_section_headers_has_no_full_symbols(library):
    elf = read_elf(_without_sections(library))

    assert (elf.sections, elf.full_symbols().names_with(b"")) == ({}, [])


def test_the_running_interpreter():
    elf = read_elf(sys.executable)

    with open(sys.executable, "rb") as stream:
        oracle = ELFFile(stream)
        assert elf.interpreter == next(oracle.iter_segments("PT_INTERP")).get_interp_name()
        assert [elf.symbols[n][:7] for n in range(elf.symbols.count)] == _rows(oracle, ".dynsym")
