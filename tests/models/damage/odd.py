"""Healthy tensors that look strange. None of them may ever be called damaged."""

import numpy as np
from ml_dtypes import bfloat16


def floats(rng, n):
    """Each family of `n` values, as float64."""
    normal, uniform, steps = rng.standard_normal(n), rng.random(n), np.arange(n)
    coin, rare = uniform < 0.5, uniform < 0.03
    scale = 10 ** rng.uniform(-45, 38)
    turn = 2 * np.pi * steps / n
    return {
        "weights": normal * 0.02,
        "any scale": normal * scale,
        "narrow band": scale * (1 + normal * 10 ** rng.uniform(-4, -1)),
        "near one": 1 + normal * 10 ** rng.uniform(-4, -1),
        "tiny": normal * 1e-30,
        "huge": normal * 1e30,
        "denormal": normal * 10 ** rng.uniform(-44, -38),
        "half denormal": normal * 10 ** rng.uniform(-7.5, -4),
        "positive half denormal": uniform * 10 ** rng.uniform(-7, -4),
        "dead channels": normal * np.where(coin, 0.1, 1e-38),
        "widened from float16": (normal * 0.02).astype(np.float16),
        "widened from bfloat16": (normal * 0.02).astype(np.float32).astype(bfloat16),
        "mostly zero": normal * rare,
        "pruned": normal * coin,
        "constant": np.full(n, normal[0]),
        "epsilon": np.full(n, 10.0 ** -rng.integers(1, 45)),
        "mask": coin * rng.choice([-1e4, -1e9, -1e30, -65504, -3.4028234e38, -3.3895e38]),
        "infinite mask": np.where(coin, -np.inf, 0),
        "masked weights": np.where(coin, normal, -3.4028234e38),
        "missing values": np.where(coin, normal, np.nan),
        "ternary": np.sign(normal) * coin * uniform[0],
        "dequantized": np.round(normal * 3) * 10 ** rng.uniform(-6, 1),
        "whole numbers": np.round(uniform * 10 ** rng.uniform(0, 9)),
        "powers of two": 2.0 ** rng.integers(-60, 60, n),
        "doublings": uniform[0] * 2.0 ** (steps % 40 - 20),
        "log-uniform": 10 ** rng.uniform(-38, 38, n),
        "lognormal": np.exp(normal * 8),
        "decay": np.exp(-steps * uniform[0]),
        "ramp": steps * scale,
        "hann window": 0.5 - 0.5 * np.cos(turn),
        "gaussian window": np.exp(-((steps - n / 2) ** 2) / (1 + n * uniform[0])),
        "fourier basis": np.sin(turn * (n // 4)),
        "sinc filter": np.sinc((steps - n // 2) / 2),
        "filter bank": np.maximum(0, 1 - np.abs(steps % 64 - steps // 64 * 1.37) / 3),
        "rotary frequencies": 1e4 ** (-steps / n),
        "softmax": np.exp(normal * 20 - (normal * 20).max()),
    }


def integers(rng, n, dtype):
    """Each family of `n` values, wrapped around to fit `dtype`."""
    bits, limits, steps = np.iinfo(dtype).bits, np.iinfo(dtype), np.arange(n, dtype=np.uint64)
    noise = rng.integers(0, 2**64, n, dtype=np.uint64)
    one, places = np.uint64(1), noise % np.uint64(bits)
    families = {
        "hashes": noise,
        "shorter hashes": noise >> np.uint64(64 - bits + rng.integers(1, 9)),
        "one seed": np.full(n, noise[0]),
        "odd multipliers": noise | one,
        "tagged hashes": noise << np.uint64(8) | one,
        "flags": one << places,
        "low masks": (one << places) - one,
        "high masks": ~((one << places) - one),
        "byte masks": np.uint64(255) << places // np.uint64(8) * np.uint64(8),
        "limits": np.array([limits.min, limits.max, 0, 1], dtype)[noise % np.uint64(4)],
        "positions": steps,
        "token ids": noise % np.uint64(30522),
        "signed": np.round(rng.standard_normal(n) * 2.0 ** rng.integers(1, bits - 3)).astype(int),
        "sizes": np.uint64(256) * (one + noise % np.uint64(16)),
        "row starts": steps * np.uint64(256),
        "first columns": noise % np.uint64(100) * np.uint64(256) + noise % np.uint64(3),
        "page offsets": steps * np.uint64(65536),
        "fixed point": noise % np.uint64(200) << np.uint64(16),
        "packed pairs": noise % np.uint64(50) << np.uint64(bits // 2) | noise % np.uint64(47),
        "packed nibbles": noise & np.uint64(0x3333333333333333) | np.uint64(0x4444444444444444),
        "timestamps": (np.uint64(1_700_000_000) + steps) * np.uint64(10**9),
        "float bits": rng.standard_normal(n).astype(f"f{bits // 8}").view(f"u{bits // 8}"),
    }
    return {name: values.astype(dtype) for name, values in families.items()}


def tensors(seed, sizes):
    """Every family in every type and size, by a name that tells which."""
    rng = np.random.default_rng(seed)
    for n in sizes:
        with np.errstate(all="ignore"):
            typed = [
                (name, values.astype(np.float64).astype(dtype))
                for name, values in floats(rng, n).items()
                for dtype in (np.float32, np.float16, bfloat16, np.float64)
            ]
        for dtype in np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64:
            typed += integers(rng, n, dtype).items()
        for name, array in typed:
            yield f"{name} {array.dtype} [{n}]", array
