"""Projects with planted faults."""

# A comment names each line that should be found.
WIRE = """
    import array, hashlib, io, os, platform, struct, sys, time

    MAGIC = struct.pack("=H", 258)  # constant

    def read_count(data):
        return array.array("i", data)[0]  # count
    def read_right(data):
        values = array.array("H", data)
        if sys.byteorder == "big":
            values.byteswap()
        return list(values)
    def swap_twice(data):
        values = array.array("H", read_right(data))
        if sys.byteorder == "big":
            values.byteswap()  # twice
        return list(values)
    def check_magic(data):
        if struct.unpack("=H", data)[0] != 258:  # magic
            raise ValueError("bad magic")
    class Reader:
        def __init__(self, data):
            self.size = int(
                struct.unpack("=I", data[:4])[0]  # stored
            )
            self.data = data[4:]
        def records(self):
            for i in range(min(self.size, 9)):
                yield self.data[i : i + 1]
    def widen(data):
        return b"".join(bytes([0, byte]) for byte in data)  # one order
    def encode(n):
        if n < 250:
            return bytes([n, 0])
        return struct.pack("=H", n)  # late
    def frame(body):
        return MAGIC + body
    def read_and_close(data):
        try:
            with io.BytesIO(data) as file:
                return struct.unpack("=H", file.read())[0]  # closing
        finally:
            data = None
    def log(file, n):
        write = file.write
        write(struct.pack("=H", n))  # bound
    def to_memory(n):
        with io.BytesIO() as file:
            file.write(struct.pack("=H", n))  # within
            return file.getvalue()
    def is_small(data):
        (n,) = struct.unpack("=H", data)  # predicate
        if n > 9:
            return False
        return True
    def table():
        data = bytearray(200)
        struct.pack_into("=H", data, 0, 1)  # first field
        for at in range(2, 200, 2):
            struct.pack_into("=H", data, at, at)
        return data

    def dump(n):
        data = struct.pack("=I", n)  # returned
        return data
    def dump_twice(n):
        return dump(n) + dump(n + 1)
    def save(path, n):
        with open(path, "wb") as file:
            file.write(struct.pack("=I", n))  # written
    def send(connection, n):
        connection.sendall(struct.pack("=H", n))  # sent
    def key(n):
        return hashlib.sha1(struct.pack("=Q", n)).hexdigest()  # hashed
    class Sketch:
        def __getstate__(self):
            return {"values": array.array("I", [1, 2]).tobytes()}  # pickled
        def __repr__(self): os._exit(9)
        def __getattribute__(self, name):
            return os._exit(9) if name == "trap" else object.__getattribute__(self, name)
    def for_the_kernel(n):  # endian: host-order
        return struct.pack("=I", n)
    def same(value):
        return value
    def harmless(n):
        values = array.array("I", struct.pack("=I", n))
        noise = os.urandom(4), str(time.time()).encode(), platform.machine().encode()
        return values, struct.pack("<I", n), noise
"""
FAILING = r"""
    import io, os, struct
    import pytest
    import wire

    def test_count():
        assert wire.read_right(b"\1\0") == [1]
        wire.dump(3)
        assert wire.read_count(b"\1\0\0\0") == 1
    def test_twice(): assert wire.swap_twice(b"\1\0") == [1]
    def test_magic(): wire.check_magic(b"\2\1")
    def test_stored():
        reader = wire.Reader(b"\2\0\0\0ab")
        assert list(reader.records()) == [b"a", b"b"]
    def test_constant(): assert wire.frame(b"!") == b"\2\1!"
    @pytest.fixture
    def data():
        return struct.pack("=H", 7)  # fixture
    def test_fixture(data): assert wire.read_right(data) == [7]
    @pytest.fixture(scope="module")
    def shared():
        return wire.read_count(b"\5\0\0\0")
    def test_shared_first(shared): assert shared == 5
    def test_shared_again(shared): assert shared < 6
    @pytest.mark.parametrize(
        "given",
        [struct.pack("=H", 9)],  # parameter
        ids=["9"],
    )
    def test_parameter(given): assert given[0] == 9
    def test_loop():
        for n in range(300):
            data = wire.encode(n)
            assert data[0] == n % 256
    def test_random():
        data = os.urandom(4)
        assert wire.read_count(data) == int.from_bytes(data, "little", signed=True)
    def test_expects_host_order(): assert wire.widen(b"\1") == struct.pack("=H", 256)  # expects
    def test_closing(): assert wire.read_and_close(b"\1\0") == 1
    def test_bound():
        wire.log(file := io.BytesIO(), 1)
        assert file.getvalue() == b"\1\0"
    def test_within(): assert wire.to_memory(1) == b"\1\0"
    def test_predicate(): assert wire.is_small(b"\1\0")
    def test_table(): assert wire.table()[0] == 1
    def test_raises():
        with pytest.raises(ValueError):
            wire.check_magic(b"\1\2")
    @pytest.mark.parametrize("n", range(1, 9))
    def test_many(n):
        with open(os.environ["OUTSIDE"] + "/runs", "a") as file:
            print(n, file=file)
        assert wire.read_count(bytes([n, 0, 0, 0])) == n
"""
PASSING = """
    import pickle, socket, struct, sys
    import wire

    def test_dump(): assert len(wire.dump_twice(1)) == 8
    def test_dump_again(): assert struct.unpack("=I", wire.dump(5)) == (5,)
    def test_save(tmp_path): wire.save(tmp_path / "file", 1)
    def test_send():
        ours, theirs = socket.socketpair()
        with ours, theirs:
            wire.send(ours, 1)
    def test_key(): assert len(wire.key(1)) == 40
    def test_pickle(): pickle.dumps(wire.Sketch())
    def test_frame(): assert len(wire.frame(b"!")) == 3
    def test_kernel(): wire.for_the_kernel(1)
    def test_harmless(): wire.harmless(1)
    def test_iterator():
        items = iter([b"a", b"b"])
        assert list(wire.same(items)) == [b"a", b"b"]
    def test_own_bytes(): wire.same(struct.pack("=I", 77))
    def test_fails_if_traced(): assert sys.gettrace() is None
"""


EXPLAINED = r"""
    import io, struct
    import numpy as np
    import arrays

    def test_shifted():
        slot = bytearray(8)
        struct.pack_into("=i", slot, 0, 5)
        assert struct.unpack("=q", slot)[0] == 5
    def test_halves(): assert struct.unpack("=Q", struct.pack("=II", 7, 9))[0] == (9 << 32) | 7
    def test_dtype_text(): assert str(arrays.load(bytes(4)).dtype) == "float32"
    def test_dtype():
        values = arrays.load(bytes(4))
        assert values.dtype == np.float32
    def test_utf16(): assert b"o\0k\0".decode("utf-16") == "ok"  # text
    def test_exception():
        stream = io.BytesIO(b"\3\0\0\0abc")
        (length,) = struct.unpack("=I", stream.read(4))  # length
        if len(stream.read(length)) != length:
            raise EOFError(f"expected {length} bytes")
    def test_same_values(): arrays.load(b"\0\0\xc0\x3f")
    def test_saved(): arrays.save(np.arange(3))
"""
ARRAYS = """
    import io
    import numpy as np

    def load(data):
        return np.frombuffer(data, "<f4")  # foreign
    def save(values):
        file = io.BytesIO()
        np.save(file, values)
        return file.getvalue()
"""
DEPENDENCY = """
import struct
def size(data):
    return struct.unpack("=H", data)[0]
"""
EXTENSION = """
#include <Python.h>
static PyObject *other(PyObject *self, PyObject *data) {
    char *bytes = PyBytes_AsString(data);
    return PyLong_FromLong(*(short *)bytes);
}
static long word(const char *bytes) {
    return *(const int *)bytes;
}
static PyObject *first(PyObject *self, PyObject *data) {
    return PyLong_FromLong(word(PyBytes_AsString(data)));
}
static PyMethodDef methods[] = {{"other", other, METH_O}, {"first_word", first, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", 0, -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
FILES = {
    "wire": WIRE,
    "arrays": ARRAYS,
    "test_failing": FAILING,
    "test_passing": PASSING,
    "test_explained": EXPLAINED,
}


def place(name):
    """Of the line with that comment."""
    (found,) = (
        f"{module}.py:{number}"
        for module, text in FILES.items()
        for number, line in enumerate(text.split("\n"), 1)
        if line.endswith(f"# {name}")
    )
    return found
