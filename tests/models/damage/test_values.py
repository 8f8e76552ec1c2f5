"""Verdicts from a tensor's values alone."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from onnx import TensorProto

from endian.models import check
from tests.models.damage import odd
from tests.models.damage.build import FLOATS, finding, model, raw, swapped, typed, weights


def damage_of(tensor):
    return finding(tensor).as_json().get("damage")


@pytest.mark.parametrize("count", [32, 33, 100_000])
@pytest.mark.parametrize("dtype", FLOATS)
def test_weights_are_ok_and_reversed_ones_damaged(dtype, count):
    array = weights(count, dtype)
    assert finding(raw("w", array)).verdict == "ok"
    assert damage_of(raw("w", array, array.itemsize)) == f"reversed:{array.itemsize}"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "values",
    [
        np.ones(64),
        1 + weights(64, np.float64),
        np.arange(64),
        np.pad(weights(40, np.float64), (70_001, 30_000)),
    ],
    ids=["ones", "near one", "ramp", "mostly zero"],
)
def test_plain_tensors_are_found_reversed(values, dtype):
    array = values.astype(np.float64).astype(dtype)
    assert finding(raw("w", array, array.itemsize)).verdict == "damaged"


@pytest.mark.parametrize(
    ("array", "width"),
    [
        (weights(64), 2),
        (weights(64, np.float64), 2),
        (weights(64, np.float64), 4),
        (weights(64, bfloat16).astype(np.float32), 4),
        (weights(64, np.float16).astype(np.float32), 4),
        (weights(128).view(np.complex64), 4),
        (weights(128, np.float64).view(np.complex128), 8),
    ],
)
def test_the_width_is_named(array, width):
    assert damage_of(raw("w", array, width)) == f"reversed:{width}"


@pytest.mark.parametrize("width", [4, 8])
def test_a_smooth_curve_reveals_a_greater_width(width):
    window = np.hanning(64).astype(np.float16)
    assert damage_of(raw("w", window, width)) == f"reversed:{width}"
    assert damage_of(raw("w", window, 2)) == "reversed:2"


@pytest.mark.parametrize(
    ("array", "width"),
    [
        (np.arange(-500, 500, dtype=np.int16), 2),
        (np.arange(64, dtype=np.int32), 4),
        (np.arange(1000, dtype=np.uint32), 4),
        (np.array([1, 258, -2], np.int64), 8),
        (np.ones(512, np.int64), 8),
        (np.arange(1000, dtype=np.int64), 4),
        (np.full(64, 2, np.float32), 4),
        (np.array([1.5, -2], np.float32), 4),
    ],
)
def test_integers_and_denormals_need_more_than_their_values(array, width):
    tensor = raw("w", array, width)
    report = check(tensor.SerializeToString())
    assert report.findings[0].evidence.startswith(f"may be reversed at width {width}")
    assert report.ok and [hazard.fault for hazard in report.hazards] == ["suspect-values"]
    if width == array.itemsize:
        floats = [raw(f"f{n}", weights(n, seed=n), 4) for n in (4, 6, 64, 128, 256, 4096)]
        assert finding(model([tensor, *floats]), "w").damage == f"reversed:{width}"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("start", "stop"), [(0, 150_000), (3000, 18_000), (65_500, 65_700)])
def test_a_reversed_stretch_is_found_anywhere(dtype, start, stop):
    array = weights(300_000, dtype)
    array[start:stop] = swapped(array[start:stop])
    for stored in array, swapped(array):
        report = check(raw("w", stored).SerializeToString())
        assert not report.ok and report.findings[0].verdict == "unknown"


def test_nans_are_damage_only_if_reversal_explains_them():
    array = weights(5000)
    array[777] = np.nan
    report = check(raw("w", array).SerializeToString())
    assert report.ok and [hazard.fault for hazard in report.hazards] == ["nan-values"]
    array.view(np.uint32)[777] = 0x7FC1233D
    assert not check(raw("w", array).SerializeToString()).ok


def test_a_stretch_of_integers_is_suspect():
    array = np.arange(10_000)
    array[500:600] = swapped(array[500:600])
    report = check(raw("w", array).SerializeToString())
    assert report.ok and [hazard.fault for hazard in report.hazards] == ["suspect-values"]


def test_a_mask_is_not_taken_for_a_smooth_curve():
    mask = np.where(weights(32) > 0, np.float32(-1e9), np.float32(-0.0))
    assert damage_of(raw("w", mask, 4)) == "reversed:4"


@pytest.mark.parametrize(
    ("narrow", "wide", "name"),
    [
        (weights(256, np.float16), np.float32, "float16"),
        (weights(256, bfloat16), np.float32, "bfloat16"),
        (weights(256), np.float64, "float"),
    ],
)
def test_reversed_before_widening(narrow, wide, name):
    with np.errstate(invalid="ignore"):
        assert finding(raw("w", narrow.astype(wide))).verdict == "ok"
        assert damage_of(raw("w", swapped(narrow).astype(wide))) == f"widened:{name}"


def test_evidence_shows_values_both_ways():
    tensor = TensorProto(data_type=1, dims=[2], raw_data=bytes.fromhex("3fc00000 c0000000"))
    evidence = "may be reversed at width 4: stored 6.9e-41, 2.69e-43; reversed 1.5, -2"
    assert finding(tensor).evidence == evidence


@pytest.mark.parametrize(
    "array",
    [
        np.random.default_rng(0).integers(0, 2**64, 500, np.uint64),
        np.random.default_rng(0).integers(0, 2**32, 500, np.uint32).view(np.float32),
        np.array([1 << 56], np.int64),
        np.array([256, 768], np.int16),
        np.concatenate([weights(3000), swapped(weights(7000))]),
        np.concatenate([weights(7000), swapped(weights(3000))]),
    ],
    ids=["hashes", "random bits", "one flag", "sizes", "mostly reversed", "partly reversed"],
)
def test_it_does_not_guess(array):
    assert finding(raw("w", array)).verdict == "unknown"


@pytest.mark.parametrize(
    "tensor",
    [
        raw("w", np.zeros(64, np.float32)),
        raw("w", np.zeros((0, 3), np.float32)),
        raw("w", np.arange(-128, 128, dtype=np.int8)),
        raw("w", np.array([0x77777777], np.int32)),
        typed("w", TensorProto.STRING, "string_data", [b"hi"]),
    ],
)
def test_what_reversal_cannot_change_is_ok(tensor):
    assert finding(tensor).verdict == "ok"


def test_what_narrowing_leaves_is_pointed_out():
    found = finding(typed("w", TensorProto.INT16, "int32_data", [0, 0, -1]))
    assert found.verdict == "unknown"
    assert "zeroed by narrowing, the values are lost" in found.evidence


def alarms(seeds, sizes):
    tensors = (each for seed in seeds for each in odd.tensors(seed, sizes))
    return [name for name, array in tensors if not check(raw("w", array).SerializeToString()).ok]


def test_odd_but_healthy_tensors_raise_no_alarm():
    assert alarms([0], [40]) == []


@pytest.mark.slow
@pytest.mark.endian("little")  # It takes minutes under emulation.
def test_many_more_odd_tensors_raise_no_alarm():
    assert alarms(range(100, 102), [1, 2, 3, 5, 8, 16, 32, 2000]) == []


@pytest.mark.parametrize(
    "array",
    [
        np.array([2.5, 4.8, 8.6, 4.8, 2.5, 9.6, 2.4, 7.2, 1.2], np.float16),
        np.arange(1, 7, dtype=np.float32).view(np.int32),
        np.array([1, -2.5, 3.75]).view(np.int64),
        np.array([2**63 - 1, -(2**63), 2**31 - 1, 2**62], np.int64),
        np.float32(0.1) * np.exp2(np.arange(-60, 60), dtype=np.float32),
    ],
    ids=["decimals", "float bits", "double bits", "bounds", "doublings"],
)
def test_values_that_cluster_by_accident_when_reversed(array):
    assert finding(raw("w", array)).verdict != "damaged"
