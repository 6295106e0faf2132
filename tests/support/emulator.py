"""QEMU's emulated CPUs, which predictions of an illegal instruction are held against."""

import os
import signal
import subprocess

from tests.support.programs import require

CPUS = ("Opteron_G3", "Nehalem", "SandyBridge", "Haswell")


def emulate(cpu, *command, machine="x86_64", **variables):
    environment = {k: v for k, v in os.environ.items() if k != "OPENBLAS_CORETYPE"}
    environment.update({name: str(value) for name, value in variables.items()})
    return subprocess.run(
        [require("prlimit"), "--core=0", require(f"qemu-{machine}"), "-cpu", cpu, *command],
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=1800,
    )


def outcome(cpu, *command, **variables):
    """How the command ends: "runs", "SIGILL", or "fails" for any other failure."""
    status = emulate(cpu, *command, **variables).returncode
    return {0: "runs", -signal.SIGILL: "SIGILL"}.get(status, "fails")
