import pytest

from endian.lint.markers import is_marked
from endian.lint.run import lint_paths
from tests.lint.support import verdicts

IMPORTS = "import array, ctypes, hashlib, os, socket, struct, sys\nimport numpy as np\n"
# The lines of a function's body, and what lint says of them.
BODIES = {
    'f.write(struct.pack("I", n))': "EP001",
    'f.write(struct.pack("=HH", n, n))': "EP001",
    'f.write(struct.pack("@I", n))': "EP001",
    'return struct.unpack("@I", data)': "EP001?",
    'return struct.unpack(f"{n}h", data)': "EP001",
    'return struct.unpack("%dd" % n, data)': "EP001",
    'return struct.unpack("{}q".format(n), data)': "EP001",
    'layout = "I" * n\nreturn struct.unpack(layout, data)': "EP001",
    'layout = "I"\nlayout = "<I"\nreturn struct.unpack(layout, data)': "",
    'layout, _ = {1: ("I", "<I"), 2: ("Q", "<Q")}[n]\nreturn struct.unpack(layout, data)': "EP001",
    'return struct.Struct("H").unpack(data)': "EP001",
    'x.header = construct.Struct("Head", n)': "",
    'f.write(struct.pack("II", 0, 0) + np.zeros(n).tobytes())': "",
    'np.fromfile(f, "i4", 3)': "",
    'return struct.unpack(x + "I", data)': "EP001?",
    'f.write(struct.pack("<I", n) + struct.pack("!H", n) + struct.pack("4sB?", x, n, n))': "",
    'return struct.unpack("f", struct.pack("I", n))': "",
    'bits = struct.pack("d", n)\nreturn struct.unpack("Q", bits)': "",
    'return struct.unpack("2I", struct.pack("d", n))': "EP001",
    'return struct.unpack("f", struct.pack(">I", n))': "EP001",
    'fcntl.ioctl(f, n, struct.pack("HHHH", 0, 0, 0, 0))': "",
    'return struct.unpack("hh", fcntl.ioctl(f, n, b"1234"))': "",
    'f.setsockopt(1, 2, struct.pack("ii", 1, 0))': "",
    'return hash(struct.pack("I", n))': "",
    'return struct.unpack("h", "\\0\\1".encode())[0] == 1': "",
    'a = struct.unpack("I", x)[0]\nb = struct.unpack("I", data)[0]\nreturn a & b == b': "",
    'a = struct.unpack("I", x)[0]\nreturn a & 255 == n': "EP001",
    'return array.array("i", f.read())': "EP002",
    'return array.array("i", data)': "EP002",
    'return array.array("i", [n]), array.array("B", data)': "",
    'a = array.array("h")\na.frombytes(data)\nreturn a': "EP002",
    'return memoryview(data).cast("I")': "EP002",
    'return memoryview(data).cast("B")': "",
    "return np.frombuffer(data)": "EP002",
    "return np.frombuffer(data, np.int16)": "EP002",
    'return np.fromfile(f, [("a", "u1"), ("b", "f4")])': "EP002",
    'return np.ndarray((2,), "u4", data)': "EP002",
    'return np.frombuffer(data, "<i2"), np.frombuffer(data, np.uint8)': "",
    'return np.frombuffer(data, np.dtype("i2").newbyteorder("<"))': "",
    'return np.fromfile(f, float, sep=" ")': "",
    "return np.frombuffer(data, x)": "EP002?",
    "return np.frombuffer(np.ones(n).tobytes())": "",
    "f.write(x.astype(np.float32).tobytes())": "EP003",
    "f.write(x.tobytes())": "EP003",
    "return x.tobytes()": "EP003?",
    'array.array("d", [n]).tofile(f)': "EP003",
    "return hashlib.md5(np.arange(n))": "EP003",
    'f.write(x.astype("<f4").tobytes())': "",
    "glBufferData(1, np.zeros(n).tobytes())": "",
    "return np.frombuffer(data, np.uint8).view(np.uint32)": "EP004",
    "return x.astype(np.float16).view(np.uint8)": "EP004",
    'return np.frombuffer(data, np.uint8).view("<u4")': "",
    "return x.astype(np.float32).view(np.uint32)": "",
    "return x.view(2, n)": "",
    "return ctypes.c_uint32.from_buffer_copy(data)": "EP005",
    "return ctypes.c_uint32.__ctype_le__.from_buffer_copy(data)": "",
    "f.write(bytes(ctypes.c_int16(n)))": "EP005",
    "f.write(n.to_bytes(4, sys.byteorder))": "EP006",
    "return int.from_bytes(data, byteorder=sys.byteorder)": "EP006",
    'return n.to_bytes(1, sys.byteorder), n.to_bytes(4, "big")': "",
    "return int.from_bytes(os.urandom(4), sys.byteorder)": "",
    "return x.byteswap()": "EP007",
    'return np.frombuffer(data, "u2").byteswap()': "EP007",
    "if f.is_big_endian:\n    x.byteswap()\nreturn x": "EP007",
    "if f.needs_swap:\n    x.byteswap()\nreturn x": "EP007?",
    "if f.byte_order != x.byte_order:\n    x.byteswap()\nreturn x": "EP007?",
    "if x[0] != 42:\n    x = x.byteswap()\nreturn x": "EP007?",
    'if sys.byteorder == "big":\n    x.byteswap()\nreturn x': "",
    'return np.frombuffer(data, "u2").byteswap().tobytes()': "",
    "return x.byteswap().view(x.dtype.newbyteorder())": "",
    'return x.encode("utf-16")[2:]': "EP008",
    'return data[4:n].decode("UTF32")': "EP008",
    'return x.encode("utf-16")': "EP008?",
    'return x.encode("utf-16-le"), len(x.encode("utf-16"))': "",
    'return make_tensor("w", 1, [2], x.tobytes(), raw=True)': "EP009",
    'return make_tensor("w", 1, [2], x.astype("<f4").tobytes(), raw=True)': "",
    'if sys.byteorder == "little":\n    f.write(struct.pack("I", n))': "",
    'a = array.array("i", data)\nif sys.byteorder == "big":\n    a.byteswap()': "EP002?",
    'if f.little_endian:\n    return struct.unpack("I", data)': "EP001",
    '# The kernel wants native byte order.\nf.write(struct.pack("I", n))': "EP001",
    'if x.system_order or host_is_little:\n    f.write(struct.pack("I", n))': "EP001",
    'cuda = pipe = shm = swap = 1\nreturn struct.unpack("I", data)': "EP001",
    'return send_to_cuda(struct.pack("I", n))': "EP001",
    'if sys.byteorder == "big":\n    print(x)\nf.write(struct.pack("I", n))': "EP001",
    'assert sys.byteorder == "little"\nf.write(struct.pack("I", n))': "EP001?",
    'fcntl.ioctl(x, 1, struct.pack("H", n))\nf.write(struct.pack("I", n))': "EP001",
    'f = open("/dev/input/event0", "rb")\nreturn struct.unpack("llHHi", f.read(24))': "",
    'r, w = os.pipe()\nos.write(w, struct.pack("I", n))': "",
    'return f.read(4) == struct.pack("I", n)': "EP001",
    'if struct.pack("H", 1) == b"\\1\\0":\n    f.write(struct.pack("I", n))': "",
    'b = struct.pack("I", n)\n' + "len(b)\n" * 20 + "f.write(b)": "EP001",
    'return np.array(x, "<f4").view(np.complex64)': "EP004",
    'return np.array(x, np.dtype("f4").newbyteorder("<")).view(np.uint32)': "EP004",
    "a = np.ones(n)\nreturn a.view(a.dtype.newbyteorder())": "",
    'b = ctypes.create_string_buffer(struct.pack("I", n))\nprctl(ctypes.addressof(b))': "",
    "f.write(np.array([]).tobytes())": "",
    "v = socket.htonl(n)\nreturn bytes([v & 255, v >> 8 & 255])": "EP010",
    "return socket.ntohl(n) >> 24, socket.htons(n >> 16)": "",
    'return struct.pack("<II", *[socket.htonl(each) for each in x])': "EP010",
    'return struct.pack("HP", n, x)': "",
    'return x.astype(np.float32).view(">u4")': "EP004",
    'return np.array(x, "<f4").view("<u4"), np.array(x, "<f4").view(np.uint8)': "",
    'swapped = socket.htonl(n)\nreturn struct.pack("<II", n, swapped)': "EP010",
    'a, b = struct.unpack("<HH", data)\nreturn socket.ntohs(b)': "EP010",
    'return socket.htons(n).to_bytes(2, "little")': "EP010",
    'return socket.ntohl(int.from_bytes(data, "big"))': "EP010",
    'f.write(struct.pack("I", socket.htonl(n)))': "EP001?",
    "return socket.socket(17, 3, socket.htons(3))": "",
    'f.write(struct.pack("I", n))  # endian: host-order': "",
}


@pytest.mark.parametrize(("body", "expected"), BODIES.items())
def test_a_function(tmp_path, body, expected):
    source = IMPORTS + "def job(f, data, n, x):\n    " + body.replace("\n", "\n    ")
    assert verdicts(tmp_path / "a.py", source) == expected


MODULES = {
    'from struct import unpack as u\nn = u("I", f.read(4))': "EP001",
    "def a(s): s.x = s.x.astype(s.x.dtype)\ndef b(s): return s.x.tobytes()": "EP003?",
    'from struct import *\nn = unpack("I", f.read(4))': "EP001",
    'from msgpack import unpack\nimport struct\nn = unpack("I", f.read(4))': "",
    'import struct\nHEAD = struct.Struct("IH")\ndef get(f): return HEAD.unpack(f.read(6))': "EP001",
    'import struct\ndef get(f, s): return struct.unpack(s, f.read())\nget(f, "I")': "EP001",
    'import struct\ndef get(f, s): return struct.unpack(s, f.read())\nget(f, "<I")': "",
    'import struct, sys\nBE = sys.byteorder == "big"\nif not BE: f.write(struct.pack("I", 1))': "",
    'from ctypes import *\nclass A(Structure): _fields_ = [("n", c_int)]\nf.readinto(A())': "EP005",
    "from ctypes import *\nclass A(BigEndianStructure): pass\nf.readinto(A())": "",
    'import struct\ndef test_link(f): f.write(struct.pack("I", 1))': "EP001",
    'import fcntl, struct\ndef get(data): return struct.unpack("I", data)': "EP001?",
    'import fcntl, struct\ndef get(f): return struct.unpack("I", f.read())': "EP001",
    'import socket, struct\ndef f(n): return socket.htonl(n)\nstruct.pack("<I", f(1))': "EP010",
    'import struct\ndef test_a(): assert struct.pack("H", 1) == b"\\1\\0"': "EP001",
    "import numpy\ndef test_a(f): assert numpy.ones(2).tobytes() == f.read()": "EP003",
}


@pytest.mark.parametrize(("source", "expected"), MODULES.items())
def test_a_module(tmp_path, source, expected):
    assert verdicts(tmp_path / "a.py", source) == expected


def test_a_test_may_make_its_own_input_in_host_order(tmp_path):
    source = 'import struct\ndef test_a(): assert parse(struct.pack("I", 1)) == 1'
    assert verdicts(tmp_path / "test_a.py", source) == "EP001?"


@pytest.mark.parametrize(("value", "expected"), [('sys.byteorder == "little"', ""), ("1", "EP001")])
def test_an_imported_flag_is_a_test_of_the_host_by_its_value(tmp_path, value, expected):
    (tmp_path / "compat.py").write_text(f"import sys\nHOST_IS_LITTLE = {value}\n")
    source = """
        import struct
        from .compat import HOST_IS_LITTLE
        if HOST_IS_LITTLE:
            file.write(struct.pack("I", 1))
    """
    assert verdicts(tmp_path / "a.py", source) == expected


@pytest.mark.endian("little")  # The parser is not built for the guest.
@pytest.mark.parametrize(
    "newer",
    [
        "type Pair[T = int] = tuple[T, T]",
        "class Box[\n    T: (int, str),  # ]\n    *Ts,\n](Base): ...",
        "async def é[**P](x: list[int]): ...",
        'name = f"{row["é"]!r:>{width}} {"\\n".join(rows)}" "end"',
        'name = f"{\n    row  # A comment.\n}"',
        'query = t"select {row}"',
        "try: pass\nexcept KeyError, ValueError: pass",
        "lazy import json",
        "flat = [*row for row in rows], {**row for row in rows}",
    ],
)
def test_newer_python_keeps_its_lines_and_markers(tmp_path, newer):
    fault = 'file.write(struct.pack(f"={sizes["n"]}I", 1))'
    source = f"import struct\n{newer}\n{fault}\n{fault}  # endian: host-order\n"
    (tmp_path / "a.py").write_text(source, "utf-8")
    report = lint_paths([tmp_path])
    assert report.unread == {}
    assert [each.line for each in report.findings] == [newer.count("\n") + 3]


CYTHON = """\
cimport numpy as cnp
import struct

cdef class Reader:
    cdef:
        int size

    cdef inline uint32_t word(self, const unsigned char *p,
                              int at) except? 0:
        cdef uint32_t n = (<uint32_t*>(p + at))[0]
        memcpy(&n, p, 4)
        write(self.fd, <char*>&n, 4)
        cdef bytes head = struct.pack("I", <int>n)
        self.file.write(head)
        return (<uint32_t*>p)[0]  # endian: host-order

cdef void mask(unsigned char *p, uint32_t key):
    (<uint32_t*>p)[0] ^= key
"""


def test_cython_with_nothing_for_the_rules_of_python(tmp_path):
    source = """
        cdef int first(unsigned char *p) nogil:
            if p: return 0
            else:
                return (<int32_t*>p)[0]
            return (<int16_t*>p)[0]  # endian: host-order
    """
    assert verdicts(tmp_path / "a.pyx", source) == "EC001"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return (<unsigned long *> &raw[at])[0]", "EC001"),
        ("swap = byte_order = 1; return (<uint32_t *> raw)[0]", "EC001"),
        ("return (<unsigned int *> (self.buffer + at))[0]", "EC001"),
        ("return ntohl((<uint32_t *> raw)[0])", "EC001?"),
        ("raw = array.data; return (<long *> (raw + at))[0]", "EC001?"),
    ],
)
def test_a_cython_function(tmp_path, body, expected):
    source = f"cdef inline long load(const char *raw, int at):\n    {body}\n"
    source += "cdef class Reader:\n    cdef const unsigned char *buffer\n"
    assert verdicts(tmp_path / "a.pxd", source) == expected


def test_cython_keeps_its_lines(tmp_path):
    (tmp_path / "a.pyx").write_text(CYTHON)
    found = lint_paths([tmp_path]).findings
    assert [(each.line, each.rule, each.function, each.likely) for each in found] == [
        (10, "EC001", "word", True),
        (11, "EC005", "word", True),
        (12, "EC002", "word", True),
        (13, "EP001", "word", True),
        (18, "EC001", "mask", False),
    ]


@pytest.mark.parametrize(("comment", "expected"), [("", "EC001"), ("# endian: host-order", "")])
def test_a_cython_statement_of_several_lines(tmp_path, comment, expected):
    source = f"""
        cdef int first(unsigned char *p):
            return add(1,  {comment}
                       (<int32_t*>p)[0])
    """
    assert verdicts(tmp_path / "a.pyx", source) == expected
    assert verdicts(tmp_path / "a.pyx", f"{source}        pass\n") == expected


def test_a_coding_that_is_not_of_text_is_named(tmp_path):
    (tmp_path / "a.py").write_text("# coding: hex\n")
    assert list(lint_paths([tmp_path]).unread) == [tmp_path / "a.py"]
    assert not is_marked(tmp_path / "a.py", 1)
