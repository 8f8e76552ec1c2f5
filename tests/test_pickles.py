"""A pickle names the module that defined a class or a function when it was written."""

import pickle
import subprocess
import sys

import pytest

from endian.serialization import open_model
from tests.support import CASES

# As 0.1.0 wrote it.
FIRST_RELEASE = (
    b"(lp0\ncendian.sparse.coo\nCoo\np1\nacendian.sparse.csr\nCsr\np2\n"
    b"acendian.sparse.block\nBlockSparse\np3\nacendian.serialization.tensor\nto_array\np4\n"
    b"acendian.serialization.tensor\nfrom_array\np5\n"
    b"acendian.serialization.sparse_tensor\nto_sparse\np6\n"
    b"acendian.serialization.sparse_tensor\nfrom_sparse\np7\na."
)
LOAD_BEFORE_ANY_IMPORT = """
import pickle, sys
found = pickle.load(sys.stdin.buffer)
from endian.serialization import from_array, from_sparse, to_array, to_sparse
from endian.sparse import BlockSparse, Coo, Csr
print(found == [Coo, Csr, BlockSparse, to_array, from_array, to_sparse, from_sparse])
"""


@pytest.mark.endian("little")  # It is the same on both, and a new interpreter is slow on one.
def test_public_names_load_from_their_former_modules():
    command = [sys.executable, "-c", LOAD_BEFORE_ANY_IMPORT]
    assert subprocess.check_output(command, input=FIRST_RELEASE).strip() == b"True"


def test_a_former_module_has_only_public_names():
    with pytest.raises(AttributeError, match="layouts"):
        pickle.loads(b"cendian.sparse.coo\nlayouts\n.")


@pytest.mark.endian("little")  # NumPy 1 cannot load the arrays that NumPy 2 pickled.
def test_stored_tensors_load_as_the_first_release_pickled_them():
    model, tensor = pickle.loads((CASES / "stored-0.1.0.pickle").read_bytes())
    found = {name: each.numpy().tolist() for name, each in model.items()}
    assert found == {"raw": [1, 258], "typed": [1, 258], "thin": [1, 0, 258]}
    assert (tensor[1], model.byteorder) == (258, "little")
    model.close()


@pytest.mark.parametrize("name", ["mlp.onnx", "mlp.damaged.onnx", "mlp.damaged.ort"])
def test_a_small_model_can_be_sent_to_another_process(name):
    with open_model(CASES / name) as model:
        sent = pickle.loads(pickle.dumps(model))
        assert sent["w1"].numpy().tobytes() == model["w1"].numpy().tobytes()
