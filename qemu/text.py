"""Text files as editors save them: with any BOM and any line ends."""

import codecs
import tomllib
from pathlib import Path
from typing import Any

from endian.core.errors import MalformedError

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """Names and versions are ASCII, so a comment in a legacy encoding is let through."""
    return _decoded(path, "replace")


def read_toml(path: Path, errors: str = "replace") -> dict[str, Any]:
    try:
        return tomllib.loads(_decoded(path, errors))
    except UnicodeDecodeError:
        raise MalformedError(
            f"{path}: TOML must be UTF-8; save the file in that encoding"
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise MalformedError(f"{path}: not valid TOML: {error}") from None


def _decoded(path: Path, errors: str) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise MalformedError(f"{path}: {error.strerror}") from error
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), "utf-8-sig")
    return data.decode(encoding, errors).replace("\r\n", "\n").replace("\r", "\n")
