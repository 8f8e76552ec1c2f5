"""The audit target `onnxruntime`: which nodes the installed runtime has a kernel for.

Each kind of node is loaded alone. That is the runtime's own answer, function expansion included,
and it avoids `get_all_opkernel_def`, which crashes in Debian's s390x build.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from endian.core.errors import HostError
from endian.models.bf16.audit_report import LOWER, Problem
from endian.models.bf16.audit_schemas import SchemaAudit
from endian.models.bf16.type_inference import TypeInference
from endian.models.bf16.typed_nodes import TypedNode, node_key, one_node_model
from endian.models.installed_runtime import CPU, LOG_FATAL_ONLY, is_runtime_error, load_runtime

# This is old enough for every runtime that we support, whatever the model's own version is.
_IR_VERSION = 10
_NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)\(")
_WRONG_TYPE = re.compile(r"Type '[^']*bfloat16[^']*' of .* of operator \((\w+)\)")
_FIX = f"{LOWER}, or use endian.models.Session"


class RuntimeAudit:
    def __init__(self, inference: TypeInference, providers: Sequence[str] = ()) -> None:
        self._runtime = load_runtime()
        self._providers = list(providers) or [CPU]
        available = self._runtime.get_available_providers()
        for provider in self._providers:
            if provider not in available:
                raise HostError(f"onnxruntime has no {provider} here, only {', '.join(available)}")
        self._options = self._runtime.SessionOptions()
        self._options.graph_optimization_level = (
            self._runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        )
        self._options.log_severity_level = LOG_FATAL_ONLY
        self._options.intra_op_num_threads = 1
        self._schemas = SchemaAudit(inference)
        self._judged: dict[tuple[Any, ...], tuple[Problem, ...]] = {}

    def __call__(self, typed: TypedNode) -> tuple[Problem, ...]:
        # Constants have no kernel, and those of If, Loop and Scan take whatever the schema does.
        if typed.subgraphs or typed.operator == "Constant" or typed.opset is None:
            return tuple(replace(p, fix=_FIX if p.fix else "") for p in self._schemas(typed))
        if not typed.is_complete:
            return (
                Problem((typed.op_type,), "unknown", "an input is missing, or of unknown type"),
            )
        if (key := node_key(typed)) not in self._judged:
            self._judged[key] = self._load(typed)
        return self._judged[key]

    def _load(self, typed: TypedNode) -> tuple[Problem, ...]:
        model = one_node_model(typed, _IR_VERSION).SerializeToString()
        try:
            self._runtime.InferenceSession(model, self._options, self._providers, enable_fallback=0)
        except Exception as error:
            if not is_runtime_error(error):
                raise
            return (self._explain(typed, str(error)),)
        return ()

    def _explain(self, typed: TypedNode, message: str) -> Problem:
        runtime = f"onnxruntime {self._runtime.__version__}"
        missing, refused = _NO_KERNEL.search(message), _WRONG_TYPE.search(message)
        if not (found := missing or refused):
            detail = message.strip().partition("\n")[0].rpartition(" : ")[2]
            return Problem((typed.op_type,), "unknown", f"{runtime} did not load it: {detail}")
        path = tuple(dict.fromkeys([typed.op_type, found[1]]))
        if missing:
            return Problem(path, "kernel", f"{runtime} has no bfloat16 kernel for {found[1]}", _FIX)
        reason = f"{runtime}'s schema for {found[1]} has no bfloat16 at opset {typed.opset}"
        return Problem(path, "schema", reason, _FIX)
