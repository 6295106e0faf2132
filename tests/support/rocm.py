"""HIP libraries that clang builds with no ROCm, bundles and kpack archives written by hand, and
made-up kfd topologies."""

import os
import re
import struct
import subprocess
import zlib

import msgpack
import zstandard

from tests.support import cuda
from tests.support.programs import require

CLANG, BUNDLER = "clang-22", "clang-offload-bundler-22"
PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
_KERNEL = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__attribute__((global)) void %s(int *place) { *place = 1; }
"""


def compiled(build, name, targets, *flags, version=None):
    """The object file of one source file. `version` is that of its compressed bundle."""
    require(BUNDLER)
    require("ld.lld-22")
    source = build.write(f"{name}.hip", _KERNEL % name)
    flags = [*flags, *(f"--offload-arch={each}" for each in targets.split())]
    flags += ["--offload-compress"] if version else []
    command = [require(CLANG), "-fPIC", "-c", "-nogpulib", "-nogpuinc", *flags, source]
    environment = {**os.environ, "COMPRESSED_BUNDLE_FORMAT_VERSION": str(version or 3)}
    subprocess.run([*command, "-o", f"{source}.o"], check=True, env=environment)
    return f"{source}.o"


def bundles_of(elf):
    """Each bundle's bytes, found by a search. The bundler takes no padding after a packed one."""
    section = elf.sections[".hip_fatbin"]
    data = elf.source.read(section.offset, section.size)
    starts = [each.start() for each in re.finditer(PLAIN + b"|CCOB", data)]
    starts = [at for at in starts if at % 4096 == 0]
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        if data.startswith(b"CCOB", start):
            end = start + struct.unpack_from("<I", data, start + 8)[0]
        yield data[start:end]


def listed_by_bundler(build, data):
    """The targets that clang-offload-bundler lists for a bundle."""
    command = [require(BUNDLER), "--list", "--type=o", f"--input={build.write('bundle', data)}"]
    entries = subprocess.check_output(command, text=True).split()
    return {each.partition("--")[2] for each in entries if not each.startswith("host")}


def bundle(targets, version=None, method=1):
    """Each target's code is one byte."""
    names = [b"host-x86_64-unknown-linux-gnu-"]
    for each in targets.split():
        kind = "hip-spirv64" if each == "amdgcnspirv" else "hipv4-amdgcn"
        names.append(f"{kind}-amd-amdhsa--{each}".encode())
    end = 32 + sum(24 + len(each) for each in names)
    rows = (struct.pack("<3Q", end, at > 0, len(each)) + each for at, each in enumerate(names))
    plain = PLAIN + struct.pack("<Q", len(names)) + b"".join(rows) + b"\1"
    if version is None:
        return plain
    packed = zstandard.compress(plain) if method else zlib.compress(plain)
    layout = {1: "<I8x", 2: "<II8x"}.get(version, "<QQ8x")
    whole = [8 + struct.calcsize(layout) + len(packed)] * (version > 1)
    sizes = struct.pack(layout, *whole, len(plain))
    return b"CCOB" + struct.pack("<HH", version, method) + sizes + packed


def in_pages(*bundles):
    """Bundles, or the targets to make them for, as the linker lays them out."""
    made = (bundle(each) if isinstance(each, str) else each for each in bundles)
    return b"".join(each + bytes(-len(each) % 4096) for each in made).rstrip(b"\0")


def section(*bundles):
    return cuda.section(in_pages(*bundles), name=".hip_fatbin")


def package(build, *bundles, name="pkg", needs=(), source=""):
    """A package in site/ that imports one extension, with these bundles as its GPU code."""
    needs = [build.library("rocm/libamdhip64.so.6"), *needs]
    source += section(*bundles) if bundles else ""
    return cuda.package(build, name=name, cudart=None, needs=needs, source=source)


def packed_reference(name, paths):
    return msgpack.packb({"kernel_name": name, "kpack_search_paths": paths})


def reference(name, paths, bundles=1):
    """C source for the sections of a library whose kernels are in kpack archives."""
    packed = packed_reference(name, paths)
    wrappers = b"".join(struct.pack("<4sIQQ", b"HIPK", 1, 0, at) for at in range(bundles))
    return cuda.section(packed, name=".rocm_kpack_ref") + cuda.section(
        wrappers, name=".hipFatBinSegment"
    )


def archive(target, *keys, version=1):
    toc = {key: {target: {"type": "hsaco", "ordinal": at}} for at, key in enumerate(keys)}
    index = msgpack.packb({"format_version": version, "gfx_arches": [target], "toc": toc})
    return struct.pack("<4sIQ", b"KPAK", version, 64).ljust(64, b"\0") + index


def topology(build, *versions, capability=0x04000000, devices=True):
    """A CPU's node, and one for each `gfx_target_version`."""
    nodes = "sys/class/kfd/kfd/topology/nodes"
    build.write(f"{nodes}/0/properties", "cpu_cores_count 64\nsimd_count 0\ngfx_target_version 0\n")
    for node, version in enumerate(versions, 1):
        build.write(
            f"{nodes}/{node}/properties",
            f"cpu_cores_count 0\nsimd_count 1216\ngfx_target_version {version}\nvendor_id 4098\n"
            f"device_id 29857\ndrm_render_minor {127 + node}\ncapability {capability}\n"
            "unique_id 1234567890123456789\n",
        )
        build.write(f"{nodes}/{node}/mem_banks/0/properties", f"size_in_bytes {192 << 30}\n")
        for name in ("kfd", f"dri/renderD{127 + node}") if devices else ():
            build.write(f"dev/{name}")
