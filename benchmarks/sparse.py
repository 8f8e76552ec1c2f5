"""Sparse to dense and back, at ten million non-zeros, against scipy.sparse."""

import numpy as np
import scipy.sparse

from benchmarks.harness import best_times, report
from endian.sparse import Coo, Csr

SHAPE = (10_000, 10_000)
STORED = 10_000_000


def main() -> None:
    generator = np.random.default_rng(0)
    positions = np.arange(STORED) * 10 + generator.integers(0, 10, STORED)
    dense = np.zeros(SHAPE, np.float32)
    dense.reshape(-1)[positions] = generator.uniform(1, 2, STORED)
    for ours, peer in (Coo, scipy.sparse.coo_array), (Csr, scipy.sparse.csr_array):
        name = ours.__name__
        times = best_times(lambda o=ours: o.from_dense(dense), lambda p=peer: p(dense), rounds=3)
        report(f"dense to {name}", *times, at_most=1)
        times = best_times(ours.from_dense(dense).to_dense, peer(dense).toarray, rounds=5)
        report(f"{name} to dense", *times, at_most=1)


if __name__ == "__main__":
    main()
