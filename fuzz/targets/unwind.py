"""`.eh_frame_hdr`, `.eh_frame` and the exception tables."""

from fuzz import mutations
from fuzz.overlay import Overlay
from gpuprobe.cpu.unwind import UnwindTable
from gpuprobe.elf.file import read_elf

_SOURCE = """
void work(int);
struct Tidy { ~Tidy() { work(0); } };
int catches(int n) { try { Tidy tidy; work(n); } catch (int code) { return code; } return 0; }
int catches_all(int n) { try { work(n); work(2); } catch (...) { return 1; } return 0; }
void tidies(int n) { Tidy tidy; work(n); }
"""


class Target:
    mutate = staticmethod(mutations.of_fields)

    def __init__(self, build):
        libraries = [
            build.library(f"lib{number}.so", _SOURCE, cxx=True, flags=flags)
            for number, flags in enumerate((["-O0"], ["-O2"], ["-O2", "-mcmodel=large"]))
        ]
        self._overlay = Overlay(libraries, ".eh_frame_hdr", ".gcc_except_table")
        self.seeds = self._overlay.seeds

    def run(self, data):
        elf = read_elf(self._overlay.write(data))
        caught = False
        with elf.source:
            functions = UnwindTable(elf)
            for address in map(functions.start, range(min(len(functions), 16))):
                functions.around(address + 1)
                extent = functions.extent(address + 1)
                assert extent is None or extent[0] <= address + 1 < extent[1]
                caught |= bool(functions.catches(address))
        return caught
