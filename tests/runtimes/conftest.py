import json
import sysconfig

import pytest

from tests.support import cuda, images, machines
from tests.support.builder import Builder
from tests.support.images import files_in, layer

MULTIARCH = sysconfig.get_config_var("MULTIARCH")
SERVER = """
#include <stdio.h>
const char *whose(void);
int main(void) { return puts(whose()) < 0; }
"""


@pytest.fixture(scope="session")
def libcuda(tmp_path_factory):
    """Gives the files of a libcuda in some folder. Its function `whose` returns its version."""
    made = {}

    def files(folder, version, accepts=None):
        if (key := (version, str(accepts))) not in made:
            source = f'int cuInit() {{ return 100; }} char *whose() {{ return "{version}"; }}\n'
            if accepts:
                note = json.dumps({"CUDA version": "13.0", "driver": accepts}).encode()
                head = b"\x13\0\0\0\x40\0\0\0\0\0\0\0NVIDIA Corporation\0\0"
                name = ".note.cuda.fwd_compatibility"
                source += cuda.section(head + note.ljust(64, b"\0"), name=name)
            build = Builder(tmp_path_factory.mktemp("libcuda"))
            made[key] = build.library(f"libcuda.so.{version}", source, soname="libcuda.so.1")
        link = images.Link(made[key].name)
        return {f"{folder}/{made[key].name}": made[key], f"{folder}/libcuda.so.1": link}

    return files


@pytest.fixture(scope="session")
def base(tmp_path_factory, libcuda):
    """A layer of Debian's layout, whose /usr/bin/server prints which libcuda it got."""
    build = Builder(tmp_path_factory.mktemp("base"))
    driver = next(iter(libcuda("", "580.65.06").values()))
    weak = SERVER.replace("(void);", "(void) __attribute__((weak));", 1)
    build.program("usr/bin/server", weak, needs=[driver])
    machines.stub(build, "usr/local/cuda/lib64/stubs")
    build.write("etc/debian_version", "12\n")
    build.write("etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n")
    build.write(f"etc/ld.so.conf.d/{MULTIARCH}.conf", f"/lib/{MULTIARCH}\n/usr/lib/{MULTIARCH}\n")
    return [images.base_layer(), layer(files_in(build.root))]


@pytest.fixture
def image(tmp_path, base):
    """Gives an archive of `base` with more files, and with the keywords as its variables."""

    def make(files=(), command="/usr/bin/server", **variables):
        env = [f"{name}={value}" for name, value in variables.items()]
        layers = [*base, layer(dict(files))]
        return images.oci_archive(tmp_path / "image.tar", layers, Env=env, Cmd=command.split())

    return make
