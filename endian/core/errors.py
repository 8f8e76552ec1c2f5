"""Every error that endian raises, and the command line's exit code for each."""

from collections.abc import Iterator
from contextlib import contextmanager

EXIT_CLEAN = 0
EXIT_FINDING = 1
EXIT_BAD_INPUT = 2
EXIT_HOST = 3


class EndianError(Exception):
    """The base of all of endian's errors."""

    exit_code = EXIT_BAD_INPUT


class MalformedError(EndianError, ValueError):
    """The input breaks the rules of its format."""


class UnsupportedError(EndianError):
    """The input is valid, but endian or the target format cannot represent it."""


class LimitError(EndianError):
    """The input exceeds one of the `Limits`."""


class HostError(EndianError):
    """This machine cannot do what was asked. The message says what to change."""

    exit_code = EXIT_HOST


def check_argument(value: object, wanted: type) -> None:
    """Refuse an argument of the wrong class, before it fails somewhere deeper."""
    if not isinstance(value, wanted):
        raise MalformedError(f"expected a {wanted.__name__}, not {type(value).__name__}")


@contextmanager
def located(where: str) -> Iterator[None]:
    """Start the message of any `EndianError` raised inside with `where`."""
    try:
        yield
    except EndianError as error:
        locate(error, where)
        raise


def locate(error: EndianError, where: str) -> None:
    """Start the message of `error` with `where`. In a hot loop, this is faster than `located`."""
    error.args = (f"{where}: {error}",)


@contextmanager
def following_subgraphs() -> Iterator[None]:
    """Report a stack overflow as a `LimitError`, in case `max_depth` was raised too far."""
    try:
        yield
    except RecursionError:
        raise LimitError("its subgraphs nest deeper than Python can follow") from None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] == "endian":
            raise
        raise HostError(
            f"the module {error.name!r} is missing; it comes with endian's [{extra}] extra: "
            f"in endian's source folder, run pip install '.[{extra}]'"
        ) from error


def printable(text: str) -> str:
    """Escape control characters, so that text from a file cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
