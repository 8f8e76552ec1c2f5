"""Whole-model work: verify, check, repair, diff, bfloat16 and a safe Session."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    from endian.models.audit import audit_bf16
    from endian.models.bf16.findings import Audit
    from endian.models.bf16.lower import lower_bf16
    from endian.models.comparison import Comparison, diff
    from endian.models.damage.checking import CheckReport, Finding, check
    from endian.models.damage.repairing import Repair, repair
    from endian.models.runtime.session import Session
    from endian.models.verification.verifying import Verification, verify

__all__ = [
    "Audit",
    "CheckReport",
    "Comparison",
    "Finding",
    "Repair",
    "Session",
    "Verification",
    "audit_bf16",
    "check",
    "diff",
    "lower_bf16",
    "repair",
    "verify",
]

# Lazy, because importing onnx is slow, and the tools that work on a file's bytes do not need it.
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "Audit": ".bf16.findings",
        "CheckReport": ".damage.checking",
        "Comparison": ".comparison",
        "Finding": ".damage.checking",
        "Repair": ".damage.repairing",
        "Session": ".runtime.session",
        "Verification": ".verification.verifying",
        "audit_bf16": ".audit",
        "check": ".damage.checking",
        "diff": ".comparison",
        "lower_bf16": ".bf16.lower",
        "repair": ".damage.repairing",
        "verify": ".verification.verifying",
    },
)
