from contextlib import suppress

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from endian import EndianError
from endian.serialization import kserve
from tests.serialization.kserve.samples import BY_VALUE, SAMPLES, sample

RAW = kserve.Request({name: sample(name) for name in SAMPLES}, outputs=["y"], parameters={"p": 1})
TYPED = kserve.Request({name: sample(name) for name in BY_VALUE})


@given(st.sampled_from([name for name in SAMPLES if name not in ("BOOL", "BYTES")]), st.binary())
def test_any_bit_pattern_travels_unchanged(datatype, data):
    dtype = np.dtype(SAMPLES[datatype][0])
    size = dtype.itemsize
    data = data[: len(data) // size * size]
    bits = [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
    request = kserve.Request({"x": np.array(bits, f"u{size}").view(dtype)})
    body, headers = kserve.encode_http(request)
    assert body.endswith(data) and kserve.encode_grpc(request).endswith(data)
    for found in (
        kserve.decode_http_request(body, headers),
        kserve.decode_grpc_request(kserve.encode_grpc(request, raw=datatype not in BY_VALUE)),
    ):
        assert found.inputs["x"].view(f"u{size}").tolist() == bits


@given(st.booleans(), st.lists(st.tuples(st.integers(0, 999), st.binary(max_size=2)), max_size=3))
def test_a_damaged_message_gives_a_request_or_an_endian_error(binary, edits):
    def damaged(data):
        data = bytearray(data)
        for position, replacement in edits:
            data[position % len(data) : position % len(data) + 1] = replacement
        return data

    request = RAW if binary else TYPED
    body, headers = kserve.encode_http(request, binary=binary)
    with suppress(EndianError):
        assert isinstance(kserve.decode_http_request(damaged(body), headers), kserve.Request)
    with suppress(EndianError):
        data = damaged(kserve.encode_grpc(request, raw=binary))
        assert isinstance(kserve.decode_grpc_request(data), kserve.Request)
