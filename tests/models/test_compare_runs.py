"""`endian compare`, on recorded runs: the twin's, that of s390x, and the twin's again."""

import gzip
import io
import json
import os
import struct
from argparse import Namespace

import numpy as np
import pytest

from endian.cli._report import show
from endian.cli.compare import _page
from endian.models.compare.runs import compare_runs
from endian.models.tolerance import Tolerance
from endian.qemu.engine.recording import Recording

SCHEMA = "Schema error: Trying to register schema with name Abs but it is already registered\n\n"
VENDOR = (
    "\x1b[0;93m2026-12-30 06:44:54.807135714 [W:onnxruntime:Default, cpuid_info.cc:91 "
    "LogEarlyWarning] Unknown CPU vendor. cpuinfo_vendor value: 0\x1b[m\n"
)


@pytest.fixture
def compare(tmp_path):
    """Each run is its stdout, or a dict of files and fields. The third is by default the first."""

    def record(name, given, seconds):
        given = dict(given) if isinstance(given, dict) else {"stdout": given}
        names = ("exit_code", "deleted", "outside", "own_paths")
        fields = {"exit_code": 0} | {key: given.pop(key) for key in names if key in given}
        written = [key for key in given if key not in ("stdout", "stderr")]
        for at, (key, data) in enumerate(({"stdout": "", "stderr": ""} | given).items()):
            path = tmp_path / name / ("files" if key in written else "") / key
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data.encode() if isinstance(data, str) else data)
            os.utime(path, (at, at))
        return Recording(tmp_path / name, seconds=seconds, written=written, **fields)

    def run(twin, big, again=None, **tolerance):
        runs = record("twin", twin, 1), record("s390x", big, 10), record("again", again or twin, 1)
        return compare_runs(runs, Tolerance(**tolerance))

    return run


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("twin", "big", "again", "ignored"),
    [
        ("sum 42\n", "sum 42\n", None, 0),
        ('{"x": [0.5, 0.25, -1e-09]}', '{"x": [0.50000006, 0.25, 2e-09]}', None, 0),
        ("a,b\r\n1,0.25\r\n", "a,b\r\n1,0.2500001\r\n", None, 0),
        ("[0.5   0.125]\n", "[0.4999999 0.125    ]\n", None, 0),
        ("0.0123 0.02\n", "0.0124 0.02\n", None, 0),
        ("-nan -0.0 1\n", "nan 0.0 1.0\n", None, 0),
        ("(1.5+2.25j)\n", "(1.5+2.2500001j)\n", None, 0),
        ("pid 812 /tmp/tmpa_1\n", "pid 840 /tmp/tmp9zz\n", "pid 871 /tmp/tmpqq3\n", 2),
        ("at 06:34:59 ok\n", "at 06:35:20 ok\n", "at 06:35:59 ok\n", 1),
        ("at 1798612799.25\n", "at 1798612807.5\n", "at 1798612809.75\n", 1),
        ("took 0.00s\n", "took 0.31s\n", None, 1),
        ("took 12 ms\n", "took 140 ms\n", None, 1),
        ('"elapsed": 0.50011', '"elapsed": 0.5093', '"elapsed": 0.50012', 1),
        ("4/4 [00:00, 90.1it/s]\n", "4/4 [00:03, 1.3it/s]\n", "4/4 [00:00, 97.2it/s]\n", 2),
        ("a\nb\nc\n", "b\nc\na\n", "c\na\nb\n", 1),
        ("wait 1\nsum 42\n", "wait 1\nwait 2\nwait 3\nsum 42\n", "sum 42\n", 6),
        ("id a-b end\n", "id x end\n", "id c+d+e end\n", 1),
        ("id ab end\n", "id x-y end\n", "id cd end\n", 3),
        ("é".encode("utf-16-le").join([b"\xff\xfe", b""]), b"\xfe\xff\x00\xe9", None, 0),
    ],
)
def test_text_that_is_the_same(compare, twin, big, again, ignored):
    report = compare(twin, big, again)
    assert (report.conclusion[0], report.outputs[0].ignored) == ("SAME", ignored)
    assert bool(report.outputs[0].ignored_examples) == bool(ignored)


@pytest.mark.parametrize(
    ("twin", "big", "again", "shown"),
    [
        ("n 1\n", "n 16777216\n", None, "16777216 is 1 with its 4 bytes reversed"),
        ("0x01020304", "0x04030201", None, "with its 4 bytes reversed"),
        ("0100ff00", "000100ff", None, "each group of 2 bytes reversed"),
        ("1000000\n", "1000001\n", None, "first at line 1"),
        ("x\n0.5\n", "x\n0.51\n", None, "first at line 2"),
        ("0.5", "nan", None, "s390x  nan"),
        ("inf", "-inf", None, "s390x  -inf"),
        ("1e999", "2e999", None, "s390x  2e999"),
        ("1e-09 2e-09", "1e-09 3e-09", None, "3e-09"),
        ("5.0 7.0 7.62939453125e-06", "5.0 7.0 7.707141553786494e-44", None, "(float32)"),
        ("10.200.0.1", "10.201.0.1", None, "10.201"),
        ("a b\n", "a  b\n", None, "a  b"),
        ("a\n", "a", None, "first at line 1"),
        ("a\n", "a\nwarning\n", None, "only on s390x: warning"),
        ("a\nb\n", "b\na\n", None, "2 of 2 lines differ"),
        # A word that varies hides neither its neighbours, nor a value unlike the twin's.
        ("pid 812 n 1\n", "pid 840 n 256\n", "pid 871 n 1\n", "256 is 1"),
        ("id a-b n 1\n", "id x n 2\n", "id c+d+e n 1\n", "n 2"),
        ("a-b n 1 p\n", "x n 2 q\n", "c n 1 r\n", "n 2"),
        ("p 1 t 5\n", "p 2 ERROR t 6\n", "p 3 t 7\n", "ERROR"),
        ("wait\nn 1\n", "wait\nn 2\n", "n 1\n", "n 2"),
        ("loss 0.31\n", "loss nan\n", "loss 0.52\n", "nan"),
        ("loss 0.31\n", "loss 4e-41\n", "loss 0.52\n", "4e-41"),
        ("pid 812\n", "pid 1208156160\n", "pid 871\n", "1208156160"),
        ("pid 812\n", "pid error\n", "pid 871\n", "error"),
        ("loss 0.500001\n", "loss 0.7\n", "loss 0.500002\n", "0.7"),
        # These are longer than the runs were, so they are no measured times.
        ("clip of 3.5 s\n", "clip of 7.0 s\n", None, "7.0"),
        ("clip of 0.5 s\n", "clip of 128.0 s\n", None, "128.0"),
    ],
)
def test_text_that_differs(compare, twin, big, again, shown):
    report = compare(twin, big, again)
    assert report.conclusion == ("DIFFERENT", "in stdout")
    assert shown in "\n".join(report.outputs[0].differences)


@pytest.mark.parametrize(
    ("tolerance", "ok"), [({}, False), ({"rtol": 0.1}, True), ({"atol": 0.3}, True)]
)
def test_the_tolerance_serves_text_and_tensors(compare, tolerance, ok):
    twin, big = ({"stdout": f"{x}", "a.npy": npy(np.float32([x]))} for x in (4.0, 4.25))
    outputs = compare(twin, big, **tolerance).outputs
    assert [each.verdict == "same" for each in outputs] == [ok, ok]
    assert outputs[1].largest_error == 0.25


def test_no_tolerance_means_equal_values(compare):
    assert not compare("0.01234", "0.01235", rtol=0, atol=0).ok


@pytest.mark.parametrize("save", [npy, lambda array: npz(a=array)])
@pytest.mark.parametrize("dtype", ["<f4", "<i8", "<c8", "<U3", "<M8[s]", "<i4,<f8,S2"])
def test_a_recorded_byte_order_is_no_difference(compare, save, dtype):
    little = np.arange(1, 4).astype(dtype)
    big = little.astype(little.dtype.newbyteorder(">"))
    assert save(little) != save(big)
    assert compare({"out": save(little)}, {"out": save(big)}).ok
    assert not compare({"out": save(little)}, {"out": save(big[::-1])}).ok


@pytest.mark.parametrize(
    ("big", "shown"),
    [
        (npz(a=np.array([1, 2], "<i4").view(">i4")), "tensor 'a': reversed"),
        (npz(a=np.array([1, 3], "<i4")), "element 1 is 3 against 2"),
        (npz(a=np.array([1, 2], "<i8")), "INT64 [2] against INT32 [2]"),
        (npz(b=np.array([1, 2], "<i4")), "called 'b' on s390x"),
        (npz(a=np.array([1, 2], "<i4"), b=np.ones(1)), "only on s390x"),
        (b"PK\x03\x04\0", "the size is 5 bytes on s390x"),
    ],
    ids=range(6),
)
def test_tensors_that_differ(compare, big, shown):
    report = compare({"a.npz": npz(a=np.array([1, 2], "<i4"))}, {"a.npz": big})
    assert shown in report.outputs[0].differences[0]


@pytest.mark.parametrize(
    ("big", "verdict"),
    [([7, 1, 2], "same"), ([7, 1, 3], "different"), ([np.nan, 1, 2], "different")],
)
def test_a_value_that_varies_hides_no_other(compare, big, verdict):
    runs = ({"a.npy": npy(np.float32(values))} for values in ([5, 1, 2], big, [6, 1, 2]))
    assert compare(*runs).outputs[0].verdict == verdict


def test_bytes_are_shown_with_their_reversal(compare):
    twin, big = ({"a": b"\0HEADER\0" + struct.pack(f"{o}2I", 1, 2)} for o in "<>")
    assert compare(twin, big).outputs[0].differences == [
        "4 of 16 bytes differ; first at offset 8",
        "twin   00000008  01 00 00 00 02 00 00 00",
        "s390x  00000008  00 00 00 01 00 00 00 02",
        "counting from offset 8, each group of 4 bytes is reversed, in at least 8 bytes",
    ]


@pytest.mark.parametrize(("last", "ok"), [(b"same", True), (b"else", False)])
def test_a_time_in_a_binary_file_is_ignored_and_no_more(compare, last, ok):
    texts = {100: b"same", 105: last, 109: b"same"}
    report = compare(*({"a.gz": gzip.compress(text, mtime=t)} for t, text in texts.items()))
    assert (report.ok, report.outputs[0].ignored) == (ok, 1)


def test_a_header_is_compared_before_random_bytes(compare):
    noise = np.random.default_rng(0).bytes
    runs = ({"a": struct.pack(f"{order}I", 99) + noise(99)} for order in "<><")
    assert "the 4 bytes at offset 0 are reversed" in compare(*runs).outputs[0].differences[-1]


@pytest.mark.parametrize("make", [bytes, lambda data: npy(np.frombuffer(data, "<u4")), bytes.hex])
def test_a_file_that_varies_is_named_and_proves_nothing(compare, make):
    runs = [{"key": make(np.random.default_rng(seed).bytes(4000))} for seed in range(3)]
    assert compare(*runs).conclusion == ("NOT PROVEN", "nothing could be compared in key")
    verdict, reason = compare(*(run | {"stdout": "done"} for run in runs)).conclusion
    assert verdict == "SAME" and reason.endswith("not compared: key")


def test_machine_code_is_named_and_not_compared(compare):
    twin, big = ({"a.out": b"\x7fELF\2" + order, "stdout": "1"} for order in (b"\1\1", b"\2\1"))
    assert compare(twin, big).conclusion[1].endswith("not compared: a.out")


@pytest.mark.parametrize(
    ("big", "differences"),
    [
        ({"tmpc/z.txt": "1", "tmpc/y.txt": "2"}, 0),
        ({"tmpc/z.txt": "1", "tmpc/y.txt": "3"}, 1),
        ({"tmpc/z.txt": "1", "tmpc/y.xml": "2"}, 1),
        ({"tmpc/z.txt": "1"}, 3),
    ],
)
def test_files_with_temporary_names_are_paired(compare, big, differences):
    twin, again = ({f"{name}/z.txt": "1", f"{name}/y.txt": "2"} for name in ("tmpa", "tmpb"))
    assert sum(bool(each.differences) for each in compare(twin, big, again).outputs) == differences


@pytest.mark.parametrize(
    ("twin", "big", "again", "verdict", "reason"),
    [
        ({}, {}, None, "NOT PROVEN", "nothing to compare"),
        ({"empty": ""}, {"empty": ""}, None, "NOT PROVEN", "nothing to compare"),
        ({"stderr": SCHEMA}, {"stderr": SCHEMA}, None, "NOT PROVEN", "nothing to compare"),
        ({"exit_code": 2, "a": "1"}, {"exit_code": 2, "a": "1"}, None, "NOT PROVEN", "on both"),
        ({"a": "1"}, {"a": "1"}, {"exit_code": 1}, "NOT PROVEN", "0 and then with 1"),
        ({"a": "1"}, {"a": "1", "outside": ["/x"]}, None, "NOT PROVEN", "wrote to /x"),
        ({"a": "1"}, {"a": "1", "exit_code": 139}, None, "DIFFERENT", "139 on s390x"),
        ({"a": "1"}, {"a": "1", "b": ""}, None, "DIFFERENT", "in b"),
        ({"a": "1", "b": ""}, {"a": "1"}, None, "DIFFERENT", "in b"),
        ({"a": "1"}, {"a": "1", "deleted": ["b"]}, None, "DIFFERENT", "in b"),
        ({"a": "1"}, {"a": "1", "stderr": VENDOR + SCHEMA * 3}, None, "SAME", ""),
        ({"a": "1"}, {"a": "1", "stderr": SCHEMA + "Schema error: x"}, None, "DIFFERENT", "stderr"),
        ({"a": "1"}, {"a": "1", "stderr": "qemu: uncaught target"}, None, "DIFFERENT", "stderr"),
        ({"stderr": "9%\rdone\n"}, {"stderr": "1%\r2%\rdone\n"}, None, "SAME", ""),
        ({"stdout": "9\rdone\n"}, {"stdout": "1\rdone\n"}, None, "DIFFERENT", "stdout"),
        (
            {"stderr": "/x/m.py: old", "own_paths": {"/x": "$P"}},
            {"stderr": "/y/m.py: old", "own_paths": {"/y": "$P"}},
            *(None, "SAME", ""),
        ),
    ],
)
def test_conclusions(compare, twin, big, again, verdict, reason):
    report = compare(twin, big, again)
    assert (report.conclusion[0], report.ok) == (verdict, verdict == "SAME")
    assert reason in report.conclusion[1]


def test_the_report_shows_what_differs_and_what_was_ignored(compare, capsys, tmp_path):
    report = compare(
        "pid 5\nn 1\n", {"stdout": "pid 6\nn 256\n", "stderr": "qemu: x"}, "pid 7\nn 1\n"
    )
    assert show(report, _page, Namespace(json=False)) == 1
    text = capsys.readouterr().out
    assert "256 is 1 with its 2 bytes reversed" in text and "from the emulator" in text
    assert "stdout: line 1: 6 (5 and 7 in the twin)" in text
    assert text.endswith(f"kept in {tmp_path}\n")
    assert show(report, _page, Namespace(json=True)) == 1
    found = json.loads(capsys.readouterr().out)
    assert (found["verdict"], found["outputs"][0]["ignored"]) == ("DIFFERENT", 1)
    assert found["kept"]["s390x"] == str(tmp_path / "s390x")
