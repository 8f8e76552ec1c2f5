"""What a probe is."""

from collections.abc import Callable
from dataclasses import dataclass

# float32 [1.5, -2], little-endian.
VALUES = [1.5, -2.0]
WIRE = bytes.fromhex("0000c03f 000000c0")


class Fault(Exception):
    """A probe saw the wrong result."""


@dataclass(frozen=True)
class Probe:
    name: str
    fault: str
    way_round: str
    run: Callable[[], None]
    """Raises `Fault` if the library has the fault."""


@dataclass(frozen=True)
class Library:
    name: str
    """Its name on PyPI."""
    module: str
    probes: tuple[Probe, ...]


def expect(seen: object, wanted: object) -> None:
    if seen != wanted:
        raise Fault(f"got {_shown(seen)}, not {_shown(wanted)}")


def _shown(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex(" ")
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return f"{value:.3g}" if isinstance(value, float | complex) else str(value)
