"""Traces, for real. Each session costs seconds, so each checks many things."""

import re
import subprocess
import sys

import pytest

from tests.qemu.engine.projects import (
    AUTOLOAD,
    Project,
    bare_environment,
    distribution,
    reused_project,
)
from tests.qemu.engine.traces.samples import DEPENDENCY, EXTENSION, FILES, place

pytestmark = pytest.mark.endian("little")


def traces(project):
    """What JUnit says of each failure."""
    return {
        name.removeprefix("test_").removesuffix(" [s390x]"): case.find("failure").text
        for name, case in project.junit().items()
        if case.find("*/property[@name='endian_trace']") is not None
    }


def places(output):
    return sorted(re.findall(r"^  (?:probably )?(\w+.py:\d+), in", output, re.MULTILINE))


def test_a_project_with_many_faults(tmp_path_factory):
    project = reused_project(tmp_path_factory, **FILES)
    result = project.run("--endian-trace=fail", "-pxdist", "-n1", "--junitxml=junit.xml", "-q")
    out, found = result.stdout, traces(project)
    assert result.returncode == 1

    lines = {name: name for name in ("count", "twice", "magic", "stored", "fixture", "constant")}
    lines |= dict.fromkeys(("shared_first", "shared_again", "random"), "count")
    lines |= {"raises": "magic", "loop": "late", "parameter[9]": "parameter", "utf16": "text"}
    lines |= {"exception": "length", "expects_host_order": "expects"}
    lines |= {name: name for name in ("closing", "bound", "within", "predicate")}
    lines |= {"table": "first field"}
    for test, line in lines.items():
        hedge = "probably " * ("the test's bytes are at fault" in found[test])
        assert f"\n  {hedge}first differs at {place(line)}, in " in found[test]
    assert not any("probably" in found[test] for test in ("table", "constant", "twice"))
    assert f"look at {place('one order')}: widen" in found["expects_host_order"]
    for test in ("dtype", "dtype_text"):
        assert f"<f4, which is not native on s390x; made at {place('foreign')}" in found[test]
    assert re.search(
        rf" first differs at {place('count')}, in read_count: array.array\(.i., data\)\[0\]\n"
        r" +same input b'\\x01\\x00\\x00\\x00'; 1 on \S+, 16777216 on s390x\n",
        out,
    )

    assert all(place("count") in found[f"many[{n}]"] for n in range(1, 9))
    assert "not traced; probably at " in found["many[2]"]
    # Each runs twice, and twice more for its verdict; three of them three times more.
    assert len((project.outside / "runs").read_text().split()) == 8 * 4 + 3 * 3

    for words in (
        "test_shifted: 21474836480 is 5 shifted by 32 bits",
        "32-bit halves",
        "test_dtype_text: the texts differ only in a dtype's byte order: '<f4' is not native",
        "test_dtype: the dtypes differ only in byte order",
        "test_utf16: without a byte-order mark, 'utf-16' reads in host order",
        "test_exception: 50331648, in the message, is 3 with its 4 bytes reversed",
    ):
        assert words in out

    names = ("returned", "written", "sent", "hashed", "pickled", "constant")
    assert places(out) == sorted(map(place, names))
    assert "1 place(s) accepted" in out
    assert place("sent") in project.junit()["session [s390x]"].find("error").text
    # Its outcome stands, and the summary says what was missed.
    assert "did not pass when traced, and may hide more:\n  test_passing.py::test_fails_if" in out
    assert "s390x:  32 failed, 14 passed" in out


def test_it_needs_both_runs(tmp_path):
    result = Project(tmp_path).run("--endian-trace", "--endian=big")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "use --endian=both" in result.stdout


@pytest.mark.slow
def test_endian_test_with_coverage_a_dependency_and_an_extension(tmp_path):
    project = Project(
        tmp_path,
        wire=FILES["wire"],
        test_passing="import wire\ndef test_key(): wire.key(1)",
        test_failing=r"""
        import ctypes, fast, helper, wire
        def test_dependency(): assert helper.size(b"\2\0") == 2
        def test_compiled(): assert fast.first_word(b"\1\0\0\0") == 1
        def test_crash():
            buffer = ctypes.create_string_buffer(8)
            address = wire.read_count(b"\0\0\0\0") or fast.other(b"\0\1") == 1
            ctypes.string_at(1 if address else buffer, 1)
        """,
        setup="from setuptools import *\n"
        "setup(name='fast', py_modules=[], ext_modules=[Extension('fast', ['fast.c'])])",
    )
    (tmp_path / "fast.c").write_text(EXTENSION)
    site = bare_environment(tmp_path / ".venv")
    distribution(site, "helper")
    (site / "helper.py").write_text(DEPENDENCY)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / ".venv/bin/python", "install", "-q"]
    subprocess.run([*pip, "pytest-cov", tmp_path], check=True)
    command = (sys.executable, "-P", "-m", "endian", "test", "--python", ".venv")

    # The bare option leaves the path after it alone, and fails nothing.
    arguments = ("--cov=wire", "--endian-trace", "test_passing.py")
    result = project.run(*arguments, command=command, env=AUTOLOAD)
    assert result.returncode == 0
    assert places(result.stdout) == [place("hashed")]
    assert re.search(r"^wire.py .* [1-9]\d%", result.stdout, re.MULTILINE)

    project.run("test_failing.py", "--junitxml=junit.xml", command=command, env=AUTOLOAD)
    found = traces(project)
    assert "first differs at helper.py:4, in size" in found["dependency"]
    assert (
        "\n  first differs at fast.c:8, in word: return *(const int *)bytes;" in found["compiled"]
    )
    assert "from there to test_failing.py:4" in found["compiled"]
    assert "first differs at fast.c:5, in other" in found["crash"]


CAUSES = {
    "wire": r"""
    import array, io, struct, sys

    def dump(values):
        return array.array("i", values).tobytes()
    def load(box):
        blob = box.payload
        if sys.byteorder == "big":
            blob = b"".join(blob[at : at + 4][::-1] for at in (0, 4))
        return list(struct.unpack("=2i", blob))
    def parse(record):
        return struct.unpack("iI", record)
    def level(data):
        r'''
        >>> level(b"\3\0")
        [3]
        '''
        return array.array("H", data).tolist()
    class Box(io.BytesIO):
        payload = property(io.BytesIO.getvalue)
    class Holder:
        def __init__(self, data): self.data = data
        def __repr__(self): return struct.pack("I", 1).hex()
        def __bool__(self): return self.data == b"\1\0"
    def wrapped():
        return Holder(struct.pack("H", 1))
    """,
    "test_it": r"""
    import wire
    def test_reader():
        blob = wire.dump([3, 5])
        box = wire.Box(blob)
        assert wire.load(box) == [3, 5]
    def test_literal():
        record = (
            b"\7\0\0\0\2\0\0\0"
        ) * 1
        assert wire.parse(record) == (7, 2)
    def test_argument():
        assert wire.parse((7).to_bytes(8, "little")) == (7, 0)
    def test_repr():
        holder = wire.wrapped()
        assert holder
    def test_passes(): wire.wrapped()
    """,
}


@pytest.mark.slow
def test_a_difference_is_followed_back_to_its_cause(tmp_path_factory):
    project = reused_project(tmp_path_factory, **CAUSES)
    result = project.run("--endian-trace", "--doctest-modules", "--junitxml=junit.xml")
    found = traces(project)
    assert "first differs at wire.py:5, in dump" in found["reader"]
    for name, line in ("literal", 9), ("argument", 13):
        assert "probably first differs at wire.py:12" in found[name]
        assert f"the bytes come from test_it.py:{line}" in found[name]
    assert "probably" not in found["reader"]
    assert "first differs at wire.py:26, in wrapped" in found["repr"]
    assert "768 is 3 with its 2 bytes reversed" in result.stdout
    assert places(result.stdout) == ["wire.py:26"]
