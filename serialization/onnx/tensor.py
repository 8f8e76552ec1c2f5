"""Convert TensorProto to and from arrays."""

from math import prod

import numpy as np
import numpy.typing as npt
from onnx import TensorProto

from endian.core.codec import as_array, as_bytes, decode, frozen, to_bytes
from endian.core.errors import LimitError, MalformedError, UnsupportedError, check_argument, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import checked_shape
from endian.core.strings import decode_strings, encode_strings
from endian.core.types import Array, ElementType
from endian.serialization.files.external import Extent, ExternalFiles, StrPath
from endian.serialization.onnx import typed_fields
from endian.serialization.protobuf import wire


def to_array(
    tensor_proto: TensorProto,
    base_dir: StrPath | None = None,
    *,
    copy: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Array:
    """Return the tensor's values, in native order. The proto is left as it is.

    `base_dir` is where external data lies: the model's folder, or the model file itself. The result
    is read-only unless `copy` is set.
    """
    check_argument(tensor_proto, TensorProto)
    with located(f"tensor {tensor_proto.name!r}"):
        return read_tensor(tensor_proto, ExternalFiles(base_dir), limits, copy=copy)


def read_tensor(
    tensor: TensorProto, files: ExternalFiles, limits: Limits, *, copy: bool = False
) -> Array:
    """Do the work of `to_array`, for callers that name the tensor and share open files."""
    element = ElementType.of(tensor.data_type)
    shape = checked_shape(tensor.dims, element, limits)
    if tensor.HasField("segment"):
        raise UnsupportedError("it is a segment of a larger tensor")
    typed = getattr(tensor, element.field)
    if tensor.data_location == TensorProto.EXTERNAL:
        # Copy the data, since nobody expects an array from a proto to change with a file.
        data = files.extent(external_entries(tensor), element, shape).view()
        array = decode(data, element, shape, "little", copy=True)
    elif element is ElementType.STRING:
        if tensor.raw_data:
            raise MalformedError("STRING data belongs in string_data, but found raw_data")
        array = decode_strings(tensor.string_data, shape)
    elif (raw := tensor.raw_data) or (tensor.HasField("raw_data") and not typed):
        return decode(as_bytes(raw), element, shape, "little", copy)
    else:
        with np.errstate(invalid="ignore"):  # NumPy warns of signalling NaNs.
            entries = np.array(typed, typed_fields.entry_type(element).dtype)
        if entries.dtype.kind == "f":
            typed_fields.check_entry_count(entries.size, element, shape)
            if np.isnan(entries).any():  # Protobuf gave Python floats, which alter signalling NaNs.
                message = tensor.SerializeToString()
                number, _ = typed_fields.FIELDS[element.field]
                packed = wire.tag(number, wire.LENGTH)
                start, end = wire.spans_of(wire.fields(message, 0, len(message)), packed)[0]
                return decode(as_bytes(message)[start:end], element, shape, "little", copy)
            array = entries.view(element.dtype).reshape(shape)
        else:
            array = typed_fields.from_integers([entries], entries.size, element, shape)
    return array if copy else frozen(array)


def from_array(array: npt.ArrayLike, name: str = "", *, raw: bool = True) -> TensorProto:
    """Encode `array` as a TensorProto, in `raw_data` or else in its type's own field."""
    tensor = TensorProto()
    with located(f"tensor {name!r}"):
        write_tensor(tensor, as_array(array), raw=raw)
    if name:
        tensor.name = name
    return tensor


def write_tensor(tensor: TensorProto, array: Array, *, raw: bool = True) -> None:
    """Replace `tensor`'s type, shape and data, and keep its name and notes."""
    element = ElementType.of(array.dtype)
    if (size := element.nbytes(array.size)) > wire.LARGEST_MESSAGE:
        raise LimitError(f"it takes {size:,} bytes, but protobuf holds 2 GiB: use external data")
    clear_data(tensor)
    tensor.data_type = int(element)
    tensor.dims[:] = array.shape
    if element is ElementType.STRING:
        tensor.string_data.extend(encode_strings(array))
    elif raw:
        tensor.raw_data = to_bytes(array)
    elif typed_fields.entry_type(element).kind == "float":
        # Parse the field from bytes, since Python floats would alter signalling NaNs.
        number, _ = typed_fields.FIELDS[element.field]
        tensor.MergeFromString(wire.header(number, size) + to_bytes(array))
    else:
        getattr(tensor, element.field).extend(typed_fields.to_integers(array, element).tolist())


def clear_data(tensor: TensorProto) -> None:
    for field in (*typed_fields.FIELDS, "raw_data", "external_data", "data_location"):
        tensor.ClearField(field)


def external_entries(tensor: TensorProto) -> dict[str, str]:
    return {text(entry.key): text(entry.value) for entry in tensor.external_data}


def external_extent(tensor: TensorProto, files: ExternalFiles, limits: Limits) -> Extent:
    element = ElementType.of(tensor.data_type)
    shape = checked_shape(tensor.dims, element, limits)
    return files.extent(external_entries(tensor), element, shape)


def text(value: str | bytes) -> str:
    """Decode a proto2 string field, which protobuf returns as bytes if it is not UTF-8."""
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def raw_size(tensor: TensorProto, limits: Limits) -> int:
    """Return the bytes that `tensor` takes as raw data."""
    with located(f"tensor {tensor.name!r}"):
        element = ElementType.of(tensor.data_type)
        return element.nbytes(prod(checked_shape(tensor.dims, element, limits)))
