"""Read users' files, with errors that name the file and the cause."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from endian.core.errors import MalformedError, located


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn errors in reading `path` into a `MalformedError` that names the file."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise MalformedError(
            f"{path}: not valid {error.encoding.upper()} at byte {error.start}; save it as UTF-8"
        ) from None
    except OSError as error:
        raise MalformedError(f"{path}: {error.strerror}") from error


def read_utf8(path: Path) -> str:
    with reading(path):
        return path.read_text("utf-8-sig")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_utf8(path))
    except tomllib.TOMLDecodeError as error:
        raise MalformedError(f"{path}: not valid TOML: {error}") from None


def read_toml_if_any(path: Path) -> dict[str, Any]:
    return read_toml(path) if path.is_file() else {}


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Report a missing key or a wrong type in the block as a `MalformedError` about `path`."""
    with located(str(path)):
        try:
            yield
        except KeyError as error:
            raise MalformedError(f"a table lacks its {error}") from None
        except (AttributeError, TypeError):
            raise MalformedError("a table or list has the wrong type of value") from None


def dig(table: Any, path: str, default: Any) -> Any:
    """Return the value at a dotted path in nested tables, or `default` if there is none."""
    for key in path.split("."):
        if not isinstance(table, dict) or key not in table:
            return default
        table = table[key]
    return table
