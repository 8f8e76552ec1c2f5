"""The part of `benchmarks.serving` that runs in `tritonclient`'s environment."""

import ml_dtypes
import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2
from tritonclient.grpc._utils import _get_inference_request
from tritonclient.utils import np_to_triton_dtype

from benchmarks.harness import best_times, report
from endian.serialization import kserve

SIZE = 64 << 20


def their_input(module, array):
    tensor = module.InferInput("x", array.shape, np_to_triton_dtype(array.dtype))
    tensor.set_data_from_numpy(array)
    return tensor


def their_http_encode(array):
    inputs = [their_input(tritonclient.http, array)]
    return tritonclient.http.InferenceServerClient.generate_request_body(inputs)[0]


def their_grpc_encode(array):
    inputs = [their_input(tritonclient.grpc, array)]
    request = _get_inference_request("m", inputs, "", "", None, 0, False, False, 0, None, None)
    return request.SerializeToString()


def their_http_decode(body, headers):
    length = int(headers["Inference-Header-Content-Length"])
    client = tritonclient.http.InferenceServerClient
    return client.parse_response_body(body, header_length=length).as_numpy("y")


def their_grpc_decode(data):
    response = service_pb2.ModelInferResponse.FromString(data)
    return tritonclient.grpc.InferResult(response).as_numpy("y")


def compare(name, ours, theirs, same):
    if not same(ours(), theirs()):
        raise SystemExit(f"{name}: the two results differ")
    report(f"{name}, against tritonclient", *best_times(ours, theirs), speedup=1)


def same_tensor_bytes(ours, theirs):
    return ours[-SIZE:] == theirs[-SIZE:]


def encoding(name, array, native):
    request = kserve.Request({"x": array}, model="m")
    compare(
        f"encode 64 MiB of {name} for HTTP",
        lambda: kserve.encode_http(request)[0],
        lambda: their_http_encode(native),
        same_tensor_bytes,
    )
    compare(
        f"encode 64 MiB of {name} for gRPC",
        lambda: kserve.encode_grpc(request),
        lambda: their_grpc_encode(native),
        same_tensor_bytes,
    )


def decoding(name, array):
    response = kserve.Response({"y": array})
    message, data = kserve.encode_http(response), kserve.encode_grpc(response)
    compare(
        f"decode 64 MiB of {name} from HTTP",
        lambda: kserve.decode_http_response(*message).outputs["y"],
        lambda: their_http_decode(*message),
        np.array_equal,
    )
    compare(
        f"decode 64 MiB of {name} from gRPC",
        lambda: kserve.decode_grpc_response(data).outputs["y"],
        lambda: their_grpc_decode(data),
        np.array_equal,
    )


def main():
    rng = np.random.default_rng(0)
    floats = rng.standard_normal(SIZE // 2, np.float32)
    arrays = {
        "FP32": floats[: SIZE // 4],
        "BF16": floats.astype(ml_dtypes.bfloat16),
        "BYTES": np.array([b"%0124d" % index for index in range(SIZE // 128)], object),
    }
    for name, array in arrays.items():
        encoding(name, array, array)
        decoding(name, array)
    # What a big-endian host pays: the swap that tritonclient leaves out.
    encoding("big-endian FP32", arrays["FP32"].astype(">f4"), arrays["FP32"])


if __name__ == "__main__":
    main()
