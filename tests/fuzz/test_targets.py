"""The fuzzing targets without the fuzzer: a fixed run of damaged inputs for each."""

import random

import pytest

from fuzz import targets
from fuzz.deadline import Hang, deadline

ROUNDS = {
    "amd_kernels": 500,
    "elf": 400,
    "fat_binary": 300,
    "layers": 500,
    "loader_cache": 2000,
    "unwind": 500,
}


@pytest.mark.parametrize("name", targets.NAMES)
def test_damage_is_read_or_refused(name, build):
    target, chance = targets.make(name, build), random.Random(name)
    assert sum(map(target.run, target.seeds))
    read = []

    for _ in range(ROUNDS.get(name, 150)):
        data = chance.choice(target.seeds)
        for _ in range(chance.randint(1, 3)):
            data = target.mutate(data, chance)
        with deadline(10):
            read.append(target.run(data))

    assert 0 < sum(read) < len(read), "the damage must be neither always fatal nor always harmless"


def test_a_hang_is_a_fault():
    with pytest.raises(Hang), deadline(0.01):
        while True:
            pass
