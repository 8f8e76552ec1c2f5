"""The names of ONNX's operator domains. This module does not import onnx."""

# Every model that onnxruntime saves imports this opset.
RUNTIME_DOMAIN = "com.microsoft.nchwc"
ML_DOMAIN = "ai.onnx.ml"


def is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


def plain_domain(domain: str) -> str:
    return "" if is_standard(domain) else domain
