"""The model commands as functions, their reports, and a safe Session."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    from endian.models.audit import audit_bf16
    from endian.models.bf16.findings import Audit, NodeReport, Problem, WeightReport
    from endian.models.bf16.lower import lower_bf16
    from endian.models.comparison import Comparison, MetadataDifference, diff
    from endian.models.conversion import Conversion, LoweredModel, convert, lower_bf16_file
    from endian.models.damage.checking import CheckReport, Finding, check
    from endian.models.damage.comparing import Pair
    from endian.models.damage.hazards import Hazard
    from endian.models.damage.planning import RepairStep
    from endian.models.damage.relations import TensorRelation
    from endian.models.damage.repairing import Repair, repair
    from endian.models.inspection import Inspection, TensorSummary, inspect
    from endian.models.runtime.child import Loading
    from endian.models.runtime.session import Session
    from endian.models.verification.running import RunReport
    from endian.models.verification.two_models import ComparedRuns
    from endian.models.verification.verifying import ModelResult, TensorResult, Verification, verify

__all__ = [
    "Audit",
    "CheckReport",
    "ComparedRuns",
    "Comparison",
    "Conversion",
    "Finding",
    "Hazard",
    "Inspection",
    "Loading",
    "LoweredModel",
    "MetadataDifference",
    "ModelResult",
    "NodeReport",
    "Pair",
    "Problem",
    "Repair",
    "RepairStep",
    "RunReport",
    "Session",
    "TensorRelation",
    "TensorResult",
    "TensorSummary",
    "Verification",
    "WeightReport",
    "audit_bf16",
    "check",
    "convert",
    "diff",
    "inspect",
    "lower_bf16",
    "lower_bf16_file",
    "repair",
    "verify",
]

# Lazy, because importing onnx is slow, and the tools that work on a file's bytes do not need it.
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "Audit": ".bf16.findings",
        "CheckReport": ".damage.checking",
        "ComparedRuns": ".verification.two_models",
        "Comparison": ".comparison",
        "Conversion": ".conversion",
        "Finding": ".damage.checking",
        "Hazard": ".damage.hazards",
        "Inspection": ".inspection",
        "Loading": ".runtime.child",
        "LoweredModel": ".conversion",
        "MetadataDifference": ".comparison",
        "ModelResult": ".verification.verifying",
        "NodeReport": ".bf16.findings",
        "Pair": ".damage.comparing",
        "Problem": ".bf16.findings",
        "Repair": ".damage.repairing",
        "RepairStep": ".damage.planning",
        "RunReport": ".verification.running",
        "Session": ".runtime.session",
        "TensorRelation": ".damage.relations",
        "TensorResult": ".verification.verifying",
        "TensorSummary": ".inspection",
        "Verification": ".verification.verifying",
        "WeightReport": ".bf16.findings",
        "audit_bf16": ".audit",
        "check": ".damage.checking",
        "convert": ".conversion",
        "diff": ".comparison",
        "inspect": ".inspection",
        "lower_bf16": ".bf16.lower",
        "lower_bf16_file": ".conversion",
        "repair": ".damage.repairing",
        "verify": ".verification.verifying",
    },
)
