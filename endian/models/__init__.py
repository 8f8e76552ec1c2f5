"""Whole-model work: verify, check, repair, diff, bfloat16 and a safe Session."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    from endian.models.bf16.audit import audit_bf16
    from endian.models.bf16.findings import Audit
    from endian.models.bf16.lower import lower_bf16
    from endian.models.session import Session
    from endian.models.verification.verifying import Verification, verify

__all__ = [
    "Audit",
    "Session",
    "Verification",
    "audit_bf16",
    "lower_bf16",
    "verify",
]

# Lazy, because importing onnx is slow, and the tools that work on a file's bytes do not need it.
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "Audit": ".bf16.findings",
        "Session": ".session",
        "Verification": ".verification.verifying",
        "audit_bf16": ".bf16.audit",
        "lower_bf16": ".bf16.lower",
        "verify": ".verification.verifying",
    },
)
