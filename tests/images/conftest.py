import pytest

from tests.support.builder import Builder
from tests.support.images import files_in, layer


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """A package `app` and a program that both need libgomp.so.1, and that library."""
    build = Builder(tmp_path_factory.mktemp("parts"))
    library = build.library("libgomp.so.1")
    build.extension("site/app/_C", needs=[library])
    build.write("site/app/__init__.py", "from . import _C\n")
    build.program("server", needs=[library])
    return build.root


@pytest.fixture
def app(parts):
    """Gives the layer that has the package in some folder, and other files."""
    return lambda site, more=(): layer({**dict(more), **files_in(parts / "site", site)})
