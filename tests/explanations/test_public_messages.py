"""`explain -` on error lines from public reports."""

from pathlib import Path

import pytest

from gpuprobe.api.explain import explain_log
from gpuprobe.model.finding import Rule

TEXT = Path(__file__).with_name("public_messages.txt").read_text()
LINES = [line for line in TEXT.splitlines() if line and not line.startswith("#")]
LABELS = {text: head.split()[1:] for head, text in zip(LINES[::2], LINES[1::2], strict=True)}
# Any program might print the first, and the second is named like an extension module.
BEYOND_A_TABLE = {
    "RuntimeError: Cannot find the files.",
    "ModuleNotFoundError: No module named 'torch._utils'",
}


def test_each_leads_to_its_rule():
    missed = set()
    for text, labels in LABELS.items():
        right = set(Rule).intersection(labels)
        if not right.intersection(each.rule for each in explain_log(text)):
            missed.add(text)

    assert missed == BEYOND_A_TABLE


@pytest.mark.parametrize(
    ("text", "fitting", "foreign"),
    [
        ("ImportError: libGL.so.1: cannot open shared object file", "libgl1", "cuda"),
        ("ImportError: libarrow.so.1900: cannot open shared object file", "search path", "cuda"),
        ("libbitsandbytes_cpu.so: undefined symbol: cadam32bit_grad_fp32", "CPU build", "ABI"),
        ("RuntimeError: HIP error: invalid device function", "rocminfo", "PTX"),
        ("HIP error: device kernel image is invalid", "device package", "zstd"),
        ("aborting with error : HSA_STATUS_ERROR_INVALID_ISA", "HSA_OVERRIDE", "PTX"),
        ("Attempting to use hipBLASLt on an unsupported architecture!", "PREFER_HIPBLASLT", "PTX"),
        ("RuntimeError: No HIP GPUs are available", "/dev/kfd", "nvidia"),
        ("libtorch_cpu.so: undefined symbol: iJIT_NotifyEvent", "mkl<2024.1", "CXX11"),
        ('could not select device driver "" with capabilities', "Container Toolkit", "builder"),
    ],
)
def test_the_advice_fits_the_library_and_the_vendor(text, fitting, foreign):
    (diagnosis,) = explain_log(text)
    advice = " ".join(diagnosis.causes)

    assert fitting in advice and foreign.lower() not in advice.lower()
