"""The weights that DLFLOAT16, the accelerator's one number format, cannot hold."""

import numpy as np
from onnx import ModelProto

from endian.core import dlfloat16
from endian.core.errors import located
from endian.core.limits import Limits
from endian.core.types import ElementType
from endian.models.bf16.findings import WeightReport
from endian.models.bf16.weights import Weight, attribute_weights, graph_weights, pieces
from endian.serialization.files.external import ExternalFiles
from endian.serialization.onnx.traversal import all_graphs, all_nodes

# The types with values outside DLFLOAT16's range. float16 lies wholly within it.
_WIDER = {ElementType.FLOAT, ElementType.BFLOAT16, ElementType.DOUBLE}


def weights_out_of_range(
    model: ModelProto, files: ExternalFiles, limits: Limits
) -> list[WeightReport]:
    weights = [weight for graph in all_graphs(model, limits) for weight in graph_weights(graph)]
    weights += [weight for node in all_nodes(model, limits) for weight in attribute_weights(node)]
    reports = (_range_of(w, files, limits) for w in weights if w.tensor.data_type in _WIDER)
    return [report for report in reports if report.overflow or report.flushed]


def _range_of(weight: Weight, files: ExternalFiles, limits: Limits) -> WeightReport:
    overflow = flushed = 0
    with located(f"tensor {weight.name!r}"), np.errstate(all="ignore"):
        for values in pieces(weight.tensor, files, limits):
            magnitudes = dlfloat16.encode(values) & np.uint16(dlfloat16.NINF)
            overflow += int(np.count_nonzero(~np.isnan(values[magnitudes == dlfloat16.NINF])))
            flushed += int(np.count_nonzero(values[magnitudes == 0].astype(np.float64)))
    element = ElementType.of(weight.tensor.data_type)
    return WeightReport(weight.name, element, weight.shape, overflow, flushed)
