"""The masks for Arm's extensions, held against LLVM's disassembler on random words."""

import random
import re
import subprocess

import pytest

from gpuprobe.cpu.aarch64.features import FEATURES
from gpuprobe.cpu.aarch64.words import classify
from gpuprobe.tables import rows
from tests.support.programs import require

IN_LLVM = {name: name for name in ("i8mm", "bf16", "sve", "sve2", "aes", "sha2", "sha3")}
IN_LLVM |= {"atomics": "lse", "asimdrdm": "rdm", "lrcpc": "rcpc", "ilrcpc": "rcpc-immo"}
IN_LLVM |= {"fphp": "fullfp16", "asimdhp": "fullfp16", "asimdfhm": "fp16fml", "asimddp": "dotprod"}
IN_LLVM |= {"jscvt": "jsconv", "fcma": "complxnum", "frint": "fptoint", "crc32": "crc"}
IN_LLVM |= {"pmull": "aes", "sha1": "sha2", "sha512": "sha3"}
EVERY = [f"+{each}" for each in IN_LLVM.values()]


def decodable(words, attributes):
    text = "".join(f"[{' '.join(map(hex, word.to_bytes(4, 'little')))}]\n" for word in words)
    command = [require("llvm-mc"), "--disassemble", "-triple=aarch64", f"-mattr={attributes}"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    invalid = re.findall(r"<stdin>:(\d+):\d+: warning: invalid", done.stderr)
    return set(words) - {words[int(line) - 1] for line in invalid}


@pytest.fixture(scope="module")
def valid():
    """Words from each row, words one bit away from it, and any words."""
    chance, words = random.Random(1), []
    for mask, value, *_ in rows("cpu/aarch64_encodings.txt"):
        inside = [int(value, 16) | chance.getrandbits(32) & ~int(mask, 16) for _ in range(128)]
        words += [*inside, *(word ^ 1 << at % 32 for at, word in enumerate(inside))]
    words += (chance.getrandbits(32) for _ in range(10_000))
    return sorted(decodable(words, ",".join(["+neon", *EVERY])))


@pytest.mark.parametrize("feature", FEATURES)
def test_a_word_that_is_said_to_need_a_feature_is_undefined_without_it(valid, feature):
    words = [word for word in valid if feature in classify(word)[1]]

    assert words
    assert not decodable(words, ",".join(["+neon", *EVERY, f"-{IN_LLVM[feature]}"]))


def test_every_word_above_the_baseline_has_a_need(valid):
    plain = [word for word in valid if not classify(word)[1]]

    assert [hex(word) for word in set(plain) - decodable(plain, "+neon")] == []
