"""Audit a model's use of bfloat16 against a target."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from onnx import ModelProto

from endian.core.errors import UnsupportedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.bf16.audit_nnpa import NnpaAudit, weights_out_of_range
from endian.models.bf16.audit_report import Audit, bf16_nodes
from endian.models.bf16.audit_schemas import SchemaAudit
from endian.models.bf16.lower import in_file, own_copy
from endian.models.bf16.type_inference import TypeInference
from endian.models.runtime.kernels import RuntimeAudit
from endian.models.runtime.launch import try_loading
from endian.serialization.files.external import ExternalFiles, StrPath
from endian.serialization.model_files import save_model
from endian.serialization.onnx.opsets import opsets_of

TARGETS = ("onnx", "onnxruntime", "nnpa-z16", "nnpa-z17")


def audit_bf16(
    model: ModelProto | StrPath,
    *,
    target: Literal["onnx", "onnxruntime", "nnpa-z16", "nnpa-z17"] | None = None,
    providers: Sequence[str] = (),
    base_dir: StrPath | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Audit:
    """Report whether `target` allows bfloat16 at each node of `model`, and what would fix it.

    By default it goes by onnx's schemas, and then has the installed onnxruntime load the model.
    For the NNPA, it says where each node would run. `providers` are for the target onnxruntime.
    External data is found through `base_dir` or the model's path.
    """
    own, source = own_copy(model, base_dir, limits)
    with in_file(source):
        audit = _audit(own, target or "onnx", source, providers, limits)
    if target not in (None, "onnxruntime") or providers or not (audit.ok and audit.nodes):
        return audit
    with TemporaryDirectory(prefix="endian-") as folder:
        if isinstance(model, ModelProto) or base_dir is not None:
            model = save_model(own, Path(folder, "model.onnx"), source=source, limits=limits)[0]
        loading = try_loading(Path(model), limits)
    return replace(audit, load_error=loading.reason) if loading.status == "fails" else audit


def _audit(
    model: ModelProto, target: str, source: StrPath | None, providers: Sequence[str], limits: Limits
) -> Audit:
    if target not in TARGETS:
        raise UnsupportedError(f"the targets are {', '.join(TARGETS)}, and not {target!r}")
    if providers and target != "onnxruntime":
        raise UnsupportedError("providers apply only to the target onnxruntime")
    opset = opsets_of(model.opset_import).get("")
    inference = TypeInference(model, limits)
    if target.startswith("nnpa-"):
        files = ExternalFiles(source)
        weights = weights_out_of_range(model, files, limits)
        nodes = NnpaAudit(model, inference, target.removeprefix("nnpa-"), files, limits).nodes()
        return Audit(target, opset, nodes, weights)
    judge = SchemaAudit(inference) if target == "onnx" else RuntimeAudit(inference, providers)
    return Audit(target, opset, bf16_nodes(inference.main(), judge))
