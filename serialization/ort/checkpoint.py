"""Write onnxruntime's training checkpoints."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy.typing as npt

from endian.core.codec import as_array, to_buffer
from endian.core.errors import MalformedError, located
from endian.core.types import ElementType
from endian.serialization.files.external import StrPath, data_path
from endian.serialization.files.output import atomic_outputs
from endian.serialization.ort.tables import CHECKPOINT_IDENTIFIER, CHECKPOINT_VERSION
from endian.serialization.ort.writing import ALIGNMENT, FlatbufferWriter


def write_checkpoint(
    path: StrPath,
    arrays: Mapping[str, npt.ArrayLike],
    *,
    external: bool = False,
    frozen: Collection[str] = (),
) -> None:
    """Write `arrays` as a checkpoint's parameters; those named in `frozen` are not trainable.

    With `external`, their data goes to `PATH.data`, which a checkpoint over 2 GiB needs.
    """
    path, frozen = Path(path), set(frozen)
    if unknown := sorted(frozen.difference(arrays)):
        raise MalformedError(f"frozen names {unknown[0]!r}, which is not among the arrays")
    paths = [path, data_path(path)] if external else [path]
    writer = FlatbufferWriter()
    tables = {}
    with atomic_outputs(paths) as outputs:
        for name, given in arrays.items():
            with located(f"tensor {name!r}"):
                array, offset = as_array(given), None
                if external and ElementType.of(array.dtype).nbytes(array.size):
                    data = outputs[1]
                    data.write(bytes(-data.tell() % ALIGNMENT))
                    offset = data.tell()
                    data.write(to_buffer(array))
                tables[name] = writer.tensor(name, array, offset=offset)
        module = writer.table(
            "Module",
            trainable=[table for name, table in tables.items() if name not in frozen],
            frozen=[table for name, table in tables.items() if name in frozen],
            has_external_data=int(external),
        )
        root = writer.table("Checkpoint", version=CHECKPOINT_VERSION, module=module)
        outputs[0].write(writer.finish(root, CHECKPOINT_IDENTIFIER))
