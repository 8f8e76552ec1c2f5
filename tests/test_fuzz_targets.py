"""A quick seeded run of each fuzz target, which needs no atheris."""

import random
from importlib import import_module

import pytest

from endian import EndianError
from fuzz import TARGETS


def mutated(generator, seed):
    data = bytearray(seed)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(data) + 1)
        replacement = generator.choice([b"", b"\0", b"\xff", b"9", generator.randbytes(2)])
        data[at : at + generator.choice([len(replacement)] * 3 + [0, 1])] = replacement
    return bytes(data)


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_gives_a_result_or_our_error(name):
    target = import_module(f"fuzz.{name}")
    seeds = list(target.seeds())
    generator = random.Random(0)
    outcomes = set()
    for data in [*seeds, *(mutated(generator, generator.choice(seeds)) for _ in range(100))]:
        try:
            target.check(data)
            outcomes.add("result")
        except EndianError:
            outcomes.add("refused")
    assert outcomes == {"result", "refused"}
