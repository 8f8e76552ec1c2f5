"""Do the tests bite? `python -m tests.plant_faults` plants each classic fault in turn.

Each goes into a copy of the project, whose library tests then run natively and on s390x. The exit
code is 1 if any fault goes unnoticed.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import ROOT

# The fault, its file, the text that is there, the text that replaces it, and the tests to run.
FAULTS = [
    (
        "swap, then narrow",
        "serialization/onnx/typed_fields.py",
        "narrowed[done : done + chunk.size] = chunk",
        "narrowed[done : done + chunk.size] = "
        "chunk.astype(chunk.dtype.newbyteorder('<')).view(chunk.dtype)",
        "tests/serialization/onnx/test_tensor.py",
    ),
    (
        "no swap",
        "serialization/onnx/tensor.py",
        "tensor.raw_data = to_bytes(array)",
        "tensor.raw_data = to_bytes(array, byteorder=__import__('sys').byteorder)",
        "tests/serialization/onnx/test_tensor.py",
    ),
    (
        "a double swap",
        "serialization/stored.py",
        "return decode(self.extent().view(), self",
        "return decode(np.frombuffer(__import__('endian').to_bytes(decode(self.extent().view(), "
        "self.element, self.shape, __import__('sys').byteorder, False)), 'u1'), self",
        "tests/serialization/onnx/test_tensor.py",
    ),
    (
        "complex as one unit",
        "endian/core/types.py",
        '16 if self.kind == "complex" else 8',
        "16 if self.bits > 64 else 8",
        "tests/core/test_codec.py",
    ),
    (
        "a swap in place",
        "endian/core/byteorder.py",
        "return copied(array, element, swap=True)",
        "return (array if array.flags.writeable else array.copy())"
        ".byteswap(inplace=True).view(element.dtype)",
        "tests/core/test_codec.py",
    ),
    (
        "host-order sparse indices",
        "serialization/onnx/sparse_tensor.py",
        "write_tensor(proto.indices, ordered.indices, raw=raw)",
        "write_tensor(proto.indices, "
        "ordered.indices.view(ordered.indices.dtype.newbyteorder('<' if raw else '=')), raw=raw)",
        "tests/serialization/onnx/test_sparse_tensor.py",
    ),
    (
        "a host-order length prefix",
        "endian/core/strings.py",
        'to_bytes(4, "little")',
        "to_bytes(4, __import__('sys').byteorder)",
        "tests/serialization/kserve",
    ),
]


def first_failure(project, tests, order):
    command = [sys.executable, "-B", "-m", "pytest", "-xq", "--tb=no", f"--endian={order}", tests]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    if done.returncode == 0:
        return None
    # A collection error or a broken image is not a test that bit.
    if done.returncode != 1 or not (found := re.search(r"^FAILED \S+::(\w+)", done.stdout, re.M)):
        sys.exit(f"pytest did not get as far as a failing test:\n{done.stdout}{done.stderr}")
    return found[1]


def main():
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        ignore = shutil.ignore_patterns(".*", "__pycache__")
        project = shutil.copytree(ROOT, Path(folder, "project"), symlinks=True, ignore=ignore)
        for fault, file, right, wrong, tests in FAULTS:
            source = (project / file).read_text()
            if source.count(right) != 1:
                sys.exit(f"{file} no longer has one {right!r}: update FAULTS")
            (project / file).write_text(source.replace(right, wrong))
            native, big = (first_failure(project, tests, order) for order in ("native", "big"))
            (project / file).write_text(source)
            where = (
                "on both orders" if native and big else "natively" if native else "only on s390x"
            )
            missed += not (native or big)
            print(
                f"{fault}: "
                + (f"caught {where}, by {big or native}" if native or big else "MISSED")
            )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
