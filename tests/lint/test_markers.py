import ast

import pytest

from endian.lint.markers import is_marked, marked_lines

M = "# endian: host-order"


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        (f"a = 1  {M}\nb = 2\n", {1}),
        (f"a = 1  # noqa  {M}: the kernel's\nb = 2\n", {1}),
        (f"a = f(\n  1,\n)  {M}\nb = 2\n", {1, 2, 3}),
        (f"{M}\n# The kernel's.\na = 1\nb = 2\n", {3}),
        (f"def f():  {M}\n  a = 1\n  b = 2\nc = 3\n", {1, 2, 3}),
        (f"{M}\n@cache\ndef f():\n  a = 1\nc = 3\n", {2, 3, 4}),
        (f"def f(\n  x,\n):  {M}\n  a = 1\nc = 3\n", {1, 2, 3, 4}),
        (f"def f():\n  a = 1  {M}\n  b = 2\n", {2}),
        (f"class C:\n  @cache  {M}\n  def f(): pass\n  def g(): pass\n", {2, 3}),
        (f"if f():  {M}\n  a = 1\n", {1}),
        (f"a = '{M}'\n", set()),
    ],
)
def test_what_a_marker_covers(source, lines):
    assert marked_lines(source, ast.parse(source)) == lines


def test_a_file_is_read_as_python_reads_it(tmp_path):
    path = tmp_path / "é.py"
    path.write_bytes(f"\ufeffa = 1\r\ndef f():  {M}\r\n  return 'é'\r\n".encode())
    assert [is_marked(path, line) for line in (1, 2, 3)] == [False, True, True]


def test_a_broken_or_missing_file_has_no_marks(tmp_path):
    (tmp_path / "broken.py").write_text(f"def (  {M}\n")
    assert not is_marked(tmp_path / "broken.py", 1)
    assert not is_marked(tmp_path / "missing.py", 1)


@pytest.mark.endian("little")  # The parser is not built for the guest.
def test_a_marker_in_newer_python(tmp_path):
    (tmp_path / "a.py").write_text(f"def f[T](x: T):  {M}\n    return x\n")
    assert is_marked(tmp_path / "a.py", 2)
