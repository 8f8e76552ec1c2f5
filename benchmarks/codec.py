"""`to_array` and `from_array` against onnx, and the swap against NumPy's fastest way.

Arguments choose element types by name.
"""

import sys
from collections.abc import Iterable
from functools import partial

import numpy as np
from onnx import TensorProto, numpy_helper

import endian
from benchmarks.harness import allocated, best_times, report
from endian import ElementType
from endian.core.byteorder import HOST
from endian.serialization import from_array, to_array

SIZE = 64 * 10**6 // 48 * 48  # A whole number of elements of every type.


def tensors(data: bytes, elements: Iterable[ElementType]) -> None:
    for element in elements:
        if element is ElementType.STRING:
            continue
        if element.name not in TensorProto.DataType.keys():  # noqa: SIM118 - not a dict
            print(f"no peer: this onnx lacks {element}")
            continue
        raw = (np.frombuffer(data, np.uint8) & 1).tobytes() if element.kind == "bool" else data
        tensor = TensorProto(data_type=int(element), dims=[SIZE * 8 // element.bits], raw_data=raw)
        array = to_array(tensor)
        rounds = 2 if element.bits < 8 and HOST == "big" else 7
        for ours, peer, given in (
            (to_array, numpy_helper.to_array, tensor),
            (from_array, numpy_helper.from_array, array),
        ):
            times = best_times(partial(ours, given), partial(peer, given), rounds=rounds)
            report(f"{ours.__name__} {element}", *times, at_most=1.1)
        if element is ElementType.BFLOAT16:
            # Protobuf copies `raw_data` out, and only takes it in as `bytes`. A swap on reading
            # needs an array of its own, since `bytes` cannot change.
            reading = SIZE * (2 if HOST == "big" else 1) / 1e6
            for job, given, forced in (to_array, tensor, reading), (from_array, array, SIZE / 1e6):
                name = f"{job.__name__} memory, against the copies that protobuf forces"
                report(name, allocated(partial(job, given)), forced, at_most=1.01, unit="MB")


def swaps(data: bytes) -> None:
    other = "big" if HOST == "little" else "little"
    for offset, layout in (0, "aligned"), (1, "unaligned"):
        buffer = np.frombuffer(bytes(offset) + data, np.uint8)[offset:]
        for width in 2, 4, 8:
            array = buffer.view(f"u{width}")
            swapped = array.view(array.dtype.newbyteorder())
            ours, cast, byteswap = best_times(
                partial(endian.from_bytes, buffer, array.dtype, byteorder=other),
                partial(swapped.astype, array.dtype),
                array.byteswap,
                rounds=7,
            )
            winner = "astype" if cast < byteswap else "byteswap"
            name = f"swap of {layout} {width}-byte units, against {winner}"
            report(name, ours, min(cast, byteswap), speedup=0.9)


def main(*names: str) -> None:
    data = np.random.default_rng(0).bytes(SIZE // 48) * 48
    if not names:
        swaps(data)
    tensors(data, [ElementType[name] for name in names] or ElementType)


if __name__ == "__main__":
    main(*sys.argv[1:])
