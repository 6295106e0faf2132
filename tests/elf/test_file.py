"""What a file says of itself: its flags and its notes."""

import json
import platform

import pytest

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import read_elf
from gpuprobe.elf.gnu_hash import hashes_of
from gpuprobe.elf.notes import declared_level, dlopen_notes
from gpuprobe.fs.local import LOCAL


@pytest.mark.parametrize(
    ("flag", "attribute"),
    [
        ("-Wl,-z,now", "bind_now"),
        ("-Wl,-z,now,--disable-new-dtags", "bind_now"),
        ("-Wl,-z,nodefaultlib", "no_default_folders"),
        ("-Wl,-z,nodlopen", "no_dlopen"),
        ("-Wl,-z,execstack", "executable_stack"),
        ("-ftls-model=initial-exec", "static_tls"),
    ],
)
def test_flags(build, flag, attribute):
    source = "__thread int count; int next(void) { return ++count; }"
    plain = build.library("libplain.so", source, flags=["-Wl,-z,lazy"])
    flagged = build.library("libflagged.so", source, flags=[flag])

    assert getattr(read_elf(plain), attribute) is False
    assert getattr(read_elf(flagged), attribute) is True


@pytest.mark.parametrize("flag", ["-pie", "-no-pie", "-static"])
def test_programs_are_told_from_libraries(build, flag):
    program = read_elf(build.program("program", flags=[flag]))

    assert program.executable
    assert (program.interpreter is None) == (flag == "-static")
    assert not read_elf(build.library("libone.so")).executable


def test_a_library_that_exports_nothing_still_lists_its_imports(build):
    source = "int outside(void); __attribute__((constructor)) static void f(void) { outside(); }"
    symbols = read_elf(build.library("libmute.so", source, flags=["-Wl,--hash-style=gnu"])).symbols

    assert b"outside" in {each.name for each in symbols.imports.values()}
    assert symbols.find([b"outside", b"f"]) == {}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 linker")
@pytest.mark.parametrize("level", [2, 3, 4])
def test_declared_level(build, level):
    library = build.library("libone.so", flags=[f"-Wl,-z,x86-64-v{level}"])

    assert declared_level(read_elf(library).notes) == level


def test_dlopen_notes_keep_the_sound_entries(build):
    entries = [{"soname": ["liba.so.1", "liba.so.0"], "feature": "a"}, {"soname": "libb.so"}, 7]
    text = json.dumps(entries)
    source = f"""
        __attribute__((used, section(".note.dlopen"), aligned(4))) static const struct {{
            int owner_size, size, kind; char owner[4], content[{len(text) + 1}];
        }} note = {{4, {len(text) + 1}, 0x407c0c0a, "FDO", {json.dumps(text)}}};
    """
    notes = read_elf(build.library("libone.so", source)).notes

    assert list(dlopen_notes(notes)) == [(("liba.so.1", "liba.so.0"), "recommended", "a")]


def test_the_store_has_one_file_for_each_inode(build):
    library = build.library("libone.so")
    (build.root / "soft.so").symlink_to(library)
    (build.root / "hard.so").hardlink_to(library)
    copy = build.write("copy.so", library.read_bytes())
    store = ElfCache(LOCAL)

    assert store.open(str(library)) is store.open(f"{build.root}/soft.so")
    assert store.open(str(library)) is store.open(f"{build.root}/hard.so")
    assert store.open(str(library)) is not store.open(str(copy))
    assert store.open(f"{build.root}/absent.so") is None


def test_names_hash_together_as_each_does_alone():
    odd = [b"", bytes(range(1, 256)), b"x" * 599, b"\xff" * 5000, b"a b"]

    assert hashes_of([b"printf", b"exit"]) == [0x156B2BB8, 0x7C967E3F]
    for names in (odd, [*odd, b"a\0b"]):
        assert hashes_of(names) == [hashes_of([each])[0] for each in names]
