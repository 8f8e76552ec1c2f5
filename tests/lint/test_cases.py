"""Whole files with known faults, and very long functions."""

import cProfile
import pstats
import shutil
from pathlib import Path

import pytest

from endian.lint.run import lint_paths

pytestmark = pytest.mark.endian("little")  # The parsers are not built for the guest.

LINES = {
    "names.py": [6, 10],
    "newer.py": [7],
    "views.py": [5, 9],
    "both_orders.py": [7],
    "flags.rs": [6],
    "loads.pxd": [2],
    "box.c": [3, 8],
}
# The heading, a line that is repeated with its number, and the end of one long function.
LONG = {
    "a.c": ("void f(uint8_t *p, int *o) {", "int v# = *(int *)(p + #); o[#] = v#;", "}"),
    "b.c": ("void f(uint8_t *p, int n) {", "{ int v; memcpy(&v, p, 4); n = htonl(n); }", "}"),
    "a.py": ("import struct\ndef f(f, n):", " b = struct.pack('I', n); f.write(b)", ""),
    "a.pyx": ("cdef f(uint8_t *p):", " cdef int v# = (<int *>(p + #))[0]", ""),
    "a.rs": ("fn f(b: [u8; 4]) {", "let v = u32::from_ne_bytes(b); n += v >> #;", "}"),
}


@pytest.mark.parametrize(("name", "lines"), LINES.items())
def test_the_faulty_lines_are_shown_by_default(tmp_path, name, lines):
    shutil.copy(Path(__file__).parent / "faulty" / f"{name}.txt", tmp_path / name)
    assert [each.line for each in lint_paths([tmp_path]).findings if each.likely] == lines


@pytest.mark.parametrize("name", LONG)
def test_work_grows_linearly_with_the_length_of_a_function(tmp_path, name):
    """Calls are counted, as they do not depend on the machine. benchmarks.lint measures time."""
    heading, line, end = LONG[name]

    def calls(length):
        body = [line.replace("#", str(at)) for at in range(length)]
        (tmp_path / name).write_text("\n".join([heading, *body, end]))
        with cProfile.Profile() as profile:
            assert len(lint_paths([tmp_path]).findings) == length
        return pstats.Stats(profile).total_calls

    calls(1)  # This imports the rules.
    assert calls(160) < 5 * calls(40)
