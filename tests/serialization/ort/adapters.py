"""LoRA adapter files, written with the flatbuffers package."""

import flatbuffers
import numpy as np


def adapter(parameters, version=1):
    """Each parameter is a name, an ONNX type id, a shape and its bytes."""
    builder, tables = flatbuffers.Builder(), []
    for name, element, shape, data in parameters:
        parts = builder.CreateString(name), builder.CreateNumpyVector(np.array(shape, "<i8"))
        raw = builder.CreateByteVector(data)
        builder.StartObject(4)
        for slot, part in zip((0, 1, 3), (*parts, raw), strict=True):
            builder.PrependUOffsetTRelativeSlot(slot, part, 0)
        builder.PrependInt32Slot(2, element, 0)
        tables.append(builder.EndObject())
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    vector = builder.EndVector()
    builder.StartObject(4)
    for slot, number in enumerate((version, 258, 7)):
        builder.PrependInt32Slot(slot, number, 0)
    builder.PrependUOffsetTRelativeSlot(3, vector, 0)
    builder.Finish(builder.EndObject(), b"TORT")
    return bytes(builder.Output())
