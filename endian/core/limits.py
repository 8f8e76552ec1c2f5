"""Bounds on what untrusted input may make endian do."""

from dataclasses import dataclass, field, fields

from endian.core.errors import LimitError, MalformedError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on untrusted input. Pass an instance as `limits=` to raise or lower them."""

    max_rank: int = field(default=32, metadata={"help": "dimensions of a tensor"})
    max_depth: int = field(default=30, metadata={"help": "nesting of subgraphs and functions"})
    max_dense_bytes: int = field(default=2**29, metadata={"help": "bytes made by densifying"})
    max_expansion: int = field(
        default=8, metadata={"help": "times that a file's shared parts may multiply its size"}
    )
    max_header_bytes: int = field(
        default=10**8, metadata={"help": "bytes of a GGUF header, or of an index of shards"}
    )
    max_request_bytes: int = field(
        default=2**28, metadata={"help": "bytes of a KServe request or response"}
    )

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if not isinstance(value, int) or value < 0:
                raise MalformedError(f"{limit.name} must be a whole number >= 0, not {value!r}")

    def check(self, name: str, found: int, what: str) -> None:
        """Refuse `found`, described as `what`, if it is over the limit called `name`."""
        allowed = getattr(self, name)
        if found > allowed:
            raise LimitError(
                f"{what} is {found:,}, over the limit of {allowed:,}; raise it with "
                f"Limits({name}=...) or --{name.replace('_', '-')}"
            )


DEFAULT_LIMITS = Limits()
