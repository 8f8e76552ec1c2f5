"""A quick seeded run of each fuzz target, which needs no atheris."""

import random
from contextlib import nullcontext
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


# Only a little-endian host reads Debian's files.
ON_THE_HOST = {name: [pytest.mark.endian("little")] for name in TARGETS if "debian" in name}


@pytest.mark.parametrize("name", [pytest.param(n, marks=ON_THE_HOST.get(n, [])) for n in TARGETS])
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


@pytest.mark.endian("little")
@pytest.mark.parametrize(
    ("name", "seed", "old", "new", "refusal"),
    [
        ("debian_indexes", 1, b"Package: c", b"Package: \xff", "no s390x package c"),
        ("debian_indexes", 1, b"v (= 3), w", b"\xff", "no s390x package x or v"),
        ("debian_indexes", 1, b"1.1really", b"1.1 really", "b: Invalid version"),
        ("debian_indexes", 1, b"Package: a", b"Provides: x\nPackage: a", None),
        ("debian_indexes", 2, b"Package", b"Parcel", None),
        ("debian_archives", 1, b"14524770400\0", b"\x80" + b"\x7f" * 11, "is damaged"),
        ("debian_archives", 1, b"00000000003\0", b"\x80" + b"\x7f" * 11, "is damaged"),
    ],
)
def test_odd_debian_files_are_read_or_refused(name, seed, old, new, refusal):
    target = import_module(f"fuzz.{name}")
    data = list(target.seeds())[seed]
    assert old in data
    with pytest.raises(EndianError, match=refusal) if refusal else nullcontext():
        target.check(data.replace(old, new))
