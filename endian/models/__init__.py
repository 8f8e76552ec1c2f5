"""The model commands as functions, their reports, and a safe Session."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    from endian.models.audit import audit_bf16
    from endian.models.bf16.audit_report import Audit, NodeReport, Problem, WeightReport
    from endian.models.bf16.lower import lower_bf16
    from endian.models.conversion import Conversion, LoweredModel, convert, lower_bf16_file
    from endian.models.damage.check import CheckReport, Finding, check
    from endian.models.damage.hazards import Hazard
    from endian.models.damage.pairing import Pair
    from endian.models.damage.relations import TensorRelation
    from endian.models.damage.repair import Repair, repair
    from endian.models.damage.repair_plan import RepairStep
    from endian.models.inspection import Inspection, TensorSummary, inspect
    from endian.models.model_diff import Comparison, MetadataDifference, diff
    from endian.models.runtime.launch import Loading
    from endian.models.runtime.session import Session
    from endian.models.verification.run_report import RunReport
    from endian.models.verification.two_models import ComparedRuns
    from endian.models.verification.verify import ModelResult, TensorResult, Verification, verify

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
        ".audit": ["audit_bf16"],
        ".bf16.audit_report": ["Audit", "NodeReport", "Problem", "WeightReport"],
        ".bf16.lower": ["lower_bf16"],
        ".conversion": ["Conversion", "LoweredModel", "convert", "lower_bf16_file"],
        ".damage.check": ["CheckReport", "Finding", "check"],
        ".damage.hazards": ["Hazard"],
        ".damage.pairing": ["Pair"],
        ".damage.relations": ["TensorRelation"],
        ".damage.repair": ["Repair", "repair"],
        ".damage.repair_plan": ["RepairStep"],
        ".inspection": ["Inspection", "TensorSummary", "inspect"],
        ".model_diff": ["Comparison", "MetadataDifference", "diff"],
        ".runtime.launch": ["Loading"],
        ".runtime.session": ["Session"],
        ".verification.run_report": ["RunReport"],
        ".verification.two_models": ["ComparedRuns"],
        ".verification.verify": ["ModelResult", "TensorResult", "Verification", "verify"],
    },
)
