"""A bound on what a message decodes to: two bytes of it can stand for a whole Python object."""

from endian.core.limits import DEFAULT_LIMITS, Limits

# About what a JSON value, a BYTES element or a protobuf field takes in memory.
OBJECT_BYTES = 64
# More than an empty array takes, to bound the time too.
_TENSOR_BYTES = 4096


class Budget:
    """The memory that decoding one message may take beyond the message itself."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._spent = 0

    def spend(self, size: int) -> None:
        self._spent += size
        # A lowered limit is meant for bodies, and should not refuse a small one for its commas.
        if self._spent > DEFAULT_LIMITS.max_request_bytes:
            self.limits.check("max_request_bytes", self._spent, "the message's decoded size")

    def spend_on_tensor(self) -> None:
        self.spend(_TENSOR_BYTES)
