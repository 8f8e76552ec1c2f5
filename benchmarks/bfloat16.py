"""What Session adds to a run, and how lowering and auditing grow with the model."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import ml_dtypes
import numpy as np
from onnx import ModelProto, TensorProto, helper

from benchmarks.harness import MINILM, best_times, hub_model, report
from endian.models import Session, audit_bf16, lower_bf16
from endian.models.installed_runtime import load_runtime
from endian.serialization import from_array

NODES = 3000


def layers(nodes: int) -> ModelProto:
    """A bfloat16 network of about `nodes` nodes, each layer with weights of its own."""
    steps, weights, last = [], [], "x"
    for layer in range(nodes // 6):
        w, b, product, biased, wide, narrow, turned, out = (f"{c}{layer}" for c in "wbpsfnto")
        weights.append(from_array(np.full((8, 8), 0.125, ml_dtypes.bfloat16), w))
        weights.append(from_array(np.full(8, 1.5, ml_dtypes.bfloat16), b))
        steps += [
            helper.make_node("MatMul", [last, w], [product]),
            helper.make_node("Add", [product, b], [biased]),
            helper.make_node("Cast", [biased], [wide], to=TensorProto.FLOAT),
            helper.make_node("Cast", [wide], [narrow], to=TensorProto.BFLOAT16),
            helper.make_node("Transpose", [narrow], [turned], perm=[1, 0]),
            helper.make_node("Softmax", [turned], [out]),
        ]
        last = out
    x, y = (helper.make_tensor_value_info(n, TensorProto.BFLOAT16, [8, 8]) for n in ("x", last))
    graph = helper.make_graph(steps, "layers", [x], [y], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def session_overhead() -> None:
    path, runtime = hub_model(MINILM), load_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # Two pools that spin would take each other's cores.
    ours, bare = Session(path, options), runtime.InferenceSession(str(path), options)
    ids = np.arange(2000, 2016, dtype=np.int64).reshape(1, -1)  # Short, so that overhead shows.
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    times = best_times(lambda: ours.run(None, feeds), lambda: bare.run(None, feeds), rounds=40)
    report("Session.run on float32 MiniLM, 16 tokens, against onnxruntime", *times, at_most=1.05)


def growth(name: str, job: Callable[[ModelProto], object]) -> None:
    small, large = layers(NODES), layers(10 * NODES)
    # Ten small runs in a row meet as much of the machine's noise as one large run.
    ten, one = best_times(lambda: [job(small) is None for _ in range(10)], lambda: job(large))
    report(f"{name}, {10 * NODES:,} nodes against {NODES:,}", one, ten / 10, at_most=12)


def main() -> None:
    targets = ["onnx", "nnpa-z17"]
    if find_spec("onnxruntime"):
        session_overhead()
        targets.append("onnxruntime")
    growth("lowering", lower_bf16)
    for target in targets:
        growth(f"auditing for {target}", partial(audit_bf16, target=target))


if __name__ == "__main__":
    main()
