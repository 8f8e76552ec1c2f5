"""ONNX's own operators have two names for their domain. Nothing here needs onnx."""


def is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


def plain_domain(domain: str) -> str:
    return "" if is_standard(domain) else domain
