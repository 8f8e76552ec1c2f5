import pytest

from endian.lint.run import lint_paths
from tests.lint.support import verdicts

pytestmark = pytest.mark.endian("little")  # The parsers are not built for the guest.

UNION = "union { uint32_t word; uint8_t bytes[4]; float real; } u"
# The body of a function, and what lint says of it.
BODIES = {
    "return *(uint32_t *)p;": "EC001",
    "return ((const uint16_t *)(p + 2))[1];": "EC001",
    "((uint64_t *)text)[0] <<= 3;": "EC001",
    "return *(long *)text;": "EC001?",
    "return le32toh(*(uint32_t *)p);": "",
    "return *(uint32_t *)p & 0xff;": "EC001",
    "return *(uint32_t *)p == 0xffffffff;": "",
    "return *(uint32_t *)p == 0;": "",
    "return *(uint32_t *)p == *(uint32_t *)text;": "",
    "*(uint64_t *)p ^= *(uint64_t *)text;": "",
    "return *(uint64_t *)p & 0x8080808080808080ULL;": "",
    "switch (n) { case 4: return *(uint32_t *)p; }": "EC001?",
    "n = *(uint32_t *)p;\n#if PY_BIG_ENDIAN\nn = flip(n);\n#endif\n": "EC001?",
    "\n#if __BYTE_ORDER == __LITTLE_ENDIAN\nreturn *(uint32_t *)p;\n#endif\n": "",
    "if (PY_LITTLE_ENDIAN) return *(uint32_t *)p;": "",
    "int one = 1; int low = *(char *)&one;\nif (low) return *(uint32_t *)p;": "",
    "if (is_little_endian) return *(uint32_t *)p;": "EC001",
    "if (file->byte_order == LITTLE_ENDIAN) return *(uint32_t *)p;": "EC001",
    "int step = 1, stride = 2, swap32 = 3; return *(uint32_t *)p;": "EC001",
    "size = le32toh(*(uint32_t *)p);\nn = *(uint32_t *)(p + 4);": "EC001",
    "n = *(uint32_t *)p; n = le32toh(n);": "EC001?",
    "n = *(uint32_t *)p; if (flag) n = bswap_32(n);": "EC001?",
    "return __builtin_bswap32(*(uint32_t *)p);": "EC001",
    "const char *raw = text; return *(unsigned long *)&raw[n];": "EC001",
    "\n#if defined(__x86_64__) || defined(_M_X64)\nreturn *(uint32_t *)p;\n#endif\n": "",
    "\n#if __WORDSIZE == 64 || __x86_64__\nreturn *(uint32_t *)p;\n#endif\n": "EC001",
    "\n#ifdef __SSE2__\nn = 0;\n#else\nreturn *(uint32_t *)p;\n#endif\n": "EC001",
    "\n#ifndef __s390x__\nreturn *(uint32_t *)p;\n#endif\n": "",
    "return ntohs(p[0] | p[1] << 8);": "EC007",
    "n = htonl(n); p[0] = n & 255; p[1] = n >> 8;": "EC007",
    "return ntohl(n) >> 24;": "",
    "PyFloat_Pack2(1.5, text, PY_BIG_ENDIAN);": "EC002",
    "PyFloat_Pack2(1.5, text, 0);": "",
    "uint64_t word; memcpy(&word, p, 8); memcpy(p + 8, &word, 8);": "EC005?",
    "int ends[2]; pipe(ends); write(ends[1], &n, 4);": "EC002?",
    "\n#ifndef _WIN32\nreturn *(uint32_t *)p;\n#endif\n": "EC001",
    "return *(uint32_t *)p; /* endian: host-order */": "",
    "\n// endian: host-order\nreturn *(uint32_t *)p;": "",
    "/* In native byte order. */ return *(uint32_t *)p;": "EC001",
    "return ((unsigned char *)&n)[0];": "EC002",
    "unsigned char *b = (unsigned char *)&n; return b[0];": "EC002",
    "char *unused = (char *)&n;": "EC002?",
    "int one = 1; return *(char *)&one;": "",
    "fwrite(&n, 4, 1, file);": "EC002",
    "const size_t *w = (const size_t *)opaque; fwrite(w + 1, 8, n, file);": "",
    "const size_t *w = (const size_t *)p; const size_t *v = w; fwrite(v, 8, n, file);": "EC001?",
    "read(fd, &n, 4);": "EC002",
    "n = htonl(n); send(fd, &n, 4, 0);": "EC002?",
    "write(pipe_fd, &n, 4);": "EC002",
    "fwrite(p, 1, 4, file); setsockopt(fd, 1, 2, (char *)&n, 4);": "",
    "get_size((int *)&size);": "EC003",
    "get_size((int *)&n);": "",
    f"{UNION}; u.word = n; return u.bytes[0];": "EC004",
    f"{UNION} = {{n}}; return u.bytes[0];": "EC004",
    f"{UNION}; memcpy(u.bytes, p, 4); return u.word;": "EC004",
    f"{UNION}; u.word = n; return u.real;": "",
    f"{UNION} = {{1}}; return u.bytes[0];": "",
    f"{UNION}; u.word = 0x01020304; return u.bytes[0];": "",
    "memcpy(&n, p, 4); return n;": "EC005",
    "memcpy(&n, p, 4); return n & 0x80808080;": "EC005?",
    "memcpy(&n, p, 4); return (n + 0x7f7f7f7f) & 0x80808080;": "EC005?",
    "memcpy(&n, p, 4); return ctz((n + 0x7f7f7f7f) & 0x80808080);": "EC005",
    "memcpy(p, &n, 2);": "EC005",
    "memcpy(&n, &size, sizeof n);": "EC005",
    "float real; memcpy(&real, &n, 4); memcpy(p, text, 4);": "",
    'PyArg_ParseTuple(args, "s|i:name", &text, &size);': "EC006",
    'CHECKED(PyArg_ParseTuple)(args, "H", &n);': "EC006",
    'const char *codes = "l"; PyArg_ParseTuple(args, codes, &n);': "EC006",
    'bool on; PyArg_ParseTupleAndKeywords(args, k, "O!p", names, &T, &o, &on);': "EC006",
    'enum mode m; PyArg_ParseTuple(args, "n", &m);': "EC006",
    'PyArg_ParseTuple(args, "y#I", &text, &size, &n);': "",
    'return Py_BuildValue("K", n);': "EC006",
    'return Py_BuildValue("i", size);': "EC006?",
    'return Py_BuildValue("(nIb)", size, n, p[0]);': "",
}


@pytest.mark.parametrize("name", ["a.c", "a.cpp"])
@pytest.mark.parametrize(("body", "expected"), BODIES.items())
def test_a_function(tmp_path, name, body, expected):
    source = f"long job(uint8_t *p, char *text, uint32_t n, Py_ssize_t size) {{\n{body}\n}}\n"
    assert verdicts(tmp_path / name, source) == expected


def test_cpp_casts_and_streams(tmp_path):
    source = """
        uint32_t first(const std::vector<uint8_t> &bytes, std::ostream &out, double x) {
            out.write(reinterpret_cast<const char *>(&x), sizeof x);
            return *reinterpret_cast<const uint32_t *>(bytes.data());
        }
    """
    assert verdicts(tmp_path / "a.cc", source) == "EC002 EC001"


def test_a_member_code(tmp_path):
    source = """
        typedef struct { PyObject_HEAD Py_ssize_t size; char flag; } Thing;
        static PyMemberDef members[] = {
            {"size", T_INT, offsetof(Thing, size), 0},
            {"flag", Py_T_BOOL, offsetof(Thing, flag), 0},
        };
    """
    assert verdicts(tmp_path / "a.c", source) == "EC006"


def test_a_helper_that_converts_makes_its_callers_less_likely(tmp_path):
    source = """
        static uint32_t block(const uint32_t *words, int at) {{ return {}; }}
        uint32_t hash(const uint8_t *p) {{
            const uint32_t *words = (const uint32_t *)p;
            return block(words, 0);
        }}
    """
    assert verdicts(tmp_path / "a.c", source.format("words[at]")) == "EC001"
    assert verdicts(tmp_path / "a.c", source.format("le32toh(words[at])")) == "EC001?"


@pytest.mark.parametrize(
    ("body", "expected"),
    [("int one = 1; return *(char *)&one;", ""), ("return flags & 1;", "EC001")],
)
def test_a_function_is_a_test_of_the_host_by_its_body(tmp_path, body, expected):
    source = f"""
        static int is_little_endian(void) {{ {body} }}
        int first(uint8_t *p) {{ return is_little_endian() ? *(uint32_t *)p : 0; }}
    """
    assert verdicts(tmp_path / "a.c", source) == expected


def test_a_named_file_sees_its_headers_and_knows_its_python_names(tmp_path):
    (tmp_path / "bits.h").write_text(
        "typedef struct { char *items; } Bits;\n#define WORDS(b) ((uint64_t *)(b)->items)\n"
    )
    (tmp_path / "bits.c").write_text(
        '#include "bits.h"\n'
        "static void shift(Bits *self, int n) {\n"
        "#if NEW\n    if (n > 0) {\n#else\n    if (n) {\n#endif\n"
        "        WORDS(self)[0] <<= n;\n    }\n}\n"
        "static PyObject *bits_shift(Bits *self) { shift(self, 1); }\n"
        'static PyMethodDef methods[] = {{"lshift", (PyCFunction)bits_shift, METH_O}};\n'
    )
    report = lint_paths([tmp_path / "bits.c"])
    assert [(each.line, each.column, each.function) for each in report.findings] == [
        (8, 9, "shift")
    ]
    assert report.distances("bits.lshift")["shift"] == 1


@pytest.mark.parametrize("content", [b"\xff\xfei\0n\0t\0", b"this is }{ no C at all"])
def test_what_is_not_c_is_named(tmp_path, content):
    (tmp_path / "a.c").write_bytes(content)
    assert list(lint_paths([tmp_path]).unread) == [tmp_path / "a.c"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_however_they_end(tmp_path, end):
    lines = ["// Reads a word.", "int f(uint8_t *p) {", "  return *(uint32_t *)p;", "}", ""]
    (tmp_path / "a.c").write_bytes(end.join(lines).encode())
    assert [finding.line for finding in lint_paths([tmp_path]).findings] == [3]
