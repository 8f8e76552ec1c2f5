"""The reader of GGUF files, the change of their byte order, and the verdicts on their tensors."""

from collections.abc import Iterator

from endian.core.limits import DEFAULT_LIMITS
from endian.models import check as judge
from endian.models.digests import stored_digest, value_digest
from endian.serialization import open_model
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import edited
from endian.serialization.formats import Format
from endian.serialization.gguf.model import reordering
from tests.serialization.gguf.build import METADATA, blocks, gguf_bytes, weights


def seeds() -> Iterator[bytes]:
    for order in "little", "big":
        yield gguf_bytes({"w": weights(30, (2, 2))}, METADATA, order)
        for name in "Q5_0", "IQ1_M", "IQ2_XXS", "Q8_K":
            tensors = {"q": blocks(name, 2), "f": weights(0, (2,))}
            yield gguf_bytes(tensors, {"general.alignment": (4, 8), "split.count": (2, 1)}, order)


def converted(data: bytes, order: str) -> bytes:
    file = Mapped(data)
    return b"".join(edited(file, reordering(order, DEFAULT_LIMITS, file)))


def check(data: bytes) -> None:
    model = open_model(data)
    if model.format is not Format.GGUF:
        return
    other = converted(data, "big" if model.byteorder == "little" else "little")
    assert converted(other, model.byteorder) == data
    copy = open_model(other)
    assert copy.byteorder != model.byteorder and repr(copy.metadata) == repr(model.metadata)
    for key, tensor in model.items():
        assert value_digest(tensor.numpy(), tensor.type) == stored_digest(copy[key])
    judge(data)
