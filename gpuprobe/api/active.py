"""The environment that the user's shell has activated."""

import os


def active_environment() -> str | None:
    """Where a venv and a conda environment both are, the one whose `python` the shell finds."""
    active = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    folders = [os.path.normpath(each) for each in os.get_exec_path()]

    def place(prefix: str) -> int:
        programs = os.path.normpath(f"{prefix}/bin")
        return [*folders, programs].index(programs)

    return min(active, key=place, default=None)
