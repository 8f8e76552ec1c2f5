"""What one version of a model has done so far, as Triton's statistics extension reports it."""

import threading
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from endian.serialization.kserve.schema import OUTCOMES, STAGES


class Statistics:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_ms = 0
        # The keys are a duration's name and a batch size, which is 0 except for the stages.
        self._counts: Counter[tuple[str, int]] = Counter()
        self._ns: Counter[tuple[str, int]] = Counter()

    def failed(self, ns: int) -> None:
        self._add({("fail", 0): ns})

    def succeeded(self, batch_size: int, *stage_ns: int) -> None:
        stages = {(name, batch_size): ns for name, ns in zip(STAGES, stage_ns, strict=True)}
        # There is no scheduler to wait in, but clients divide by the queue's count.
        self._add({("success", 0): sum(stage_ns), ("queue", 0): 0} | stages)

    def report(self) -> dict[str, Any]:
        with self._lock:
            last_ms, counts, ns = self._last_ms, self._counts.copy(), self._ns.copy()

        def total(name: str, sizes: Iterable[int]) -> dict[str, int]:
            keys = [(name, size) for size in sizes]
            return {"count": sum(counts[key] for key in keys), "ns": sum(ns[key] for key in keys)}

        sizes = sorted(size for name, size in counts if name == STAGES[0])
        return {
            "last_inference": last_ms,
            "inference_count": sum(size * counts[STAGES[0], size] for size in sizes),
            "execution_count": counts["success", 0],
            "inference_stats": {
                name: total(name, sizes if name in STAGES else [0]) for name in OUTCOMES
            },
            "batch_stats": [
                {"batch_size": size} | {name: total(name, [size]) for name in STAGES}
                for size in sizes
            ],
        }

    def _add(self, durations: dict[tuple[str, int], int]) -> None:
        with self._lock:
            self._last_ms = time.time_ns() // 10**6
            self._counts.update(durations.keys())
            self._ns.update(durations)
