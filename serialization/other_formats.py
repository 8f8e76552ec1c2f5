"""Formats that endian does not read, with what is known about each on s390x."""

import re

from endian.serialization.files.archives import member_names
from endian.serialization.files.external import LFS_POINTER
from endian.serialization.files.mapped import Mapped

_UNPACK = "unpack it first"
_UNTESTED = "which endian does not read, and has not tested on s390x"
_REVERSED = (
    "which torch 2.14 loads on s390x with its weights reversed, and without an error: "
    "move a state dict instead, or export the model to ONNX"
)
_STATE_DICT = (
    "which endian does not read. A state dict from torch.save loads correctly on s390x; to check "
    "its weights, save them as safetensors"
)
_XGBOOST = (
    "an XGBoost model, which endian does not read. It loads correctly on s390x, but XGBoost "
    "ignores the byte order of input arrays: pass them through endian.native"
)
_JOBLIB = (
    "endian does not read it. A scikit-learn model loads correctly on s390x with plain "
    "joblib.load; some raise an error with pickle protocol 5 or mmap_mode"
)
# By the name of a member of a zip archive. TorchScript has a data.pkl too.
_ARCHIVES = [
    (r"(^|/)constants\.pkl$", f"a TorchScript model, {_REVERSED}"),
    (
        r"(^|/)(archive_format|serialized_exported_program\.json)$",
        f"a torch.export program, {_REVERSED}",
    ),
    (r"(^|/)data\.pkl$", f"a PyTorch checkpoint, {_STATE_DICT}"),
    (r"\.weights\.h5$", "a Keras model, which endian does not read. Its HDF5 loads on s390x"),
]
# By the first bytes. These are tried only on a file that is in none of our formats.
_SIGNATURES = [
    (LFS_POINTER, "a Git LFS pointer: run git lfs pull"),
    (rb"PK\x03\x04", f"a zip archive: {_UNPACK}"),
    (rb"PK\x05\x06", "an empty zip archive"),
    (rb"\x1f\x8b", f"a gzip archive: {_UNPACK}"),
    (rb"BZh[1-9]", f"a bzip2 archive: {_UNPACK}"),
    (rb"\xfd7zXZ", f"an xz archive: {_UNPACK}"),
    (rb"\x28\xb5\x2f\xfd", f"a zstd archive: {_UNPACK}"),
    (rb"7z\xbc\xaf", f"a 7z archive: {_UNPACK}"),
    (rb".{257}ustar", f"a tar archive: {_UNPACK}"),
    (rb"lmgg|fmgg|tjgg", "a GGML model, from before GGUF: convert it to GGUF first"),
    (rb".{4}TFL3", f"a TensorFlow Lite model, {_UNTESTED}: export it to ONNX"),
    (rb"\x89HDF", "an HDF5 file, which endian does not read. It loads correctly on s390x"),
    (
        rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19",
        f"a PyTorch checkpoint in the older, pickled format, {_STATE_DICT}",
    ),
    (rb"\x80[\x02-\x05].*xgboost", f"a pickle of {_XGBOOST}"),
    (rb"\x80[\x02-\x05]", f"a Python pickle. {_JOBLIB}"),
    (rb"\x78[\x01\x5e\x9c\xda]", f"zlib data, such as a compressed joblib file. {_JOBLIB}"),
    (rb'\{(L.{8}|\s*")learner|binf', _XGBOOST),
    (
        rb"I[xwHBRNv][A-Za-z0-9]{2}..\0\0",
        "a faiss index, which faiss refuses on s390x if a little-endian host wrote it: "
        "build it again there from its vectors",
    ),
    (rb"(\xef\xbb\xbf)?\s*<", "an HTML or XML page, not a model: did a download fail?"),
    (rb"(\xef\xbb\xbf)?\s*[{\[]", "JSON text: only ONNX's binary form is read"),
    (rb"[\t\r\n -~]{8,}\Z|\xef\xbb\xbf|\xff\xfe", "text: only ONNX's binary form is read"),
]


def describe_other(file: Mapped) -> str | None:
    """Say what `file` is and what to do about it, if it is in one of these formats."""
    names = member_names(file)
    for member, what in _ARCHIVES:
        if any(re.search(member, name) for name in names):
            return what
    head = bytes(file.data[:512])
    return next((what for start, what in _SIGNATURES if re.match(start, head, re.DOTALL)), None)
