"""What HTTP headers say about a body: where its JSON ends, and how it is compressed."""

import re
import zlib
from collections.abc import Mapping

from endian.core.codec import Buffer, as_bytes
from endian.core.errors import MalformedError, UnsupportedError
from endian.core.limits import Limits
from endian.serialization.kserve.messages import brief

JSON_LENGTH = "Inference-Header-Content-Length"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def json_length(headers: Mapping[str, str]) -> int | None:
    """How many bytes of the body are JSON, or None if all are. 0 announces one bare input."""
    if (value := _header(headers, JSON_LENGTH)) is None:
        return None
    if not re.fullmatch("[0-9]{1,19}", value):
        raise MalformedError(f"{JSON_LENGTH} must be a whole number, not {brief(value)}")
    return int(value)


def decompressed(body: Buffer, headers: Mapping[str, str], limits: Limits) -> memoryview:
    """`body` without its `Content-Encoding`. No more than the limit is ever inflated."""
    data = as_bytes(body).data
    limits.check("max_request_bytes", len(data), "the body's size")
    encoding = (_header(headers, "Content-Encoding") or "identity").lower()
    if encoding == "identity":
        return data
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise UnsupportedError(f"the Content-Encoding {brief(encoding)} is not gzip or deflate")
    stream, plain = zlib.decompressobj(_GZIP_OR_ZLIB), bytearray()
    try:
        for start in range(0, len(data), 4096):  # Each step gives 4 MiB at most.
            plain += stream.decompress(data[start : start + 4096])
            limits.check("max_request_bytes", len(plain), "the decompressed size so far")
            if stream.unused_data:
                raise MalformedError(f"more bytes follow the end of the {encoding} body")
    except zlib.error as error:
        raise MalformedError(f"the body is not valid {encoding}: {error}") from None
    if not stream.eof:
        raise MalformedError(f"the {encoding} body is cut short")
    return memoryview(plain)


def _header(headers: Mapping[str, str], name: str) -> str | None:
    found = (str(value).strip() for key, value in headers.items() if key.lower() == name.lower())
    return next(found, None)
