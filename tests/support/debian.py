"""A slim Debian with Python, as one layer. It is made once, and kept with the environments."""

import fcntl

from tests.support.environments import home, run
from tests.support.programs import require


def slim_debian():
    """The tar. Making it needs root, or user namespaces."""
    archive = home() / "debian-12.tar"
    with open(home() / "debian-12.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            draft, packages = home() / "debian-12.draft.tar", "--include=python3,python3-venv"
            draft.unlink(missing_ok=True)
            run(require("mmdebstrap"), "--variant=minbase", packages, "bookworm", draft)
            draft.rename(archive)
    return archive
