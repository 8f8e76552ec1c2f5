"""Public releases with a byte-order fault, where it is, and the tests that reach it.

Where a source release ships no such test, one is written here from the fault's description.
"""

import shutil
from pathlib import Path
from typing import NamedTuple

from benchmarks.survey import host
from benchmarks.survey.projects import Project


class Release(NamedTuple):
    name: str
    version: str
    fixed: str | None
    # One pattern for each fault: a place that the summary must give.
    lines: list[str]
    # For pytest, in the checkout.
    arguments: str = "test_added.py"
    needs: str = ""
    lists: bool = True
    added: str = ""
    added_when_fixed: str = ""
    # Whether it has faults that every test passes, which only `--endian-trace` finds.
    symmetric: bool = False

    def prepared(self, work: Path, *, fixed: bool = False) -> Path:
        """A folder in `work` with its `checkout` and `venv`, or with those of its fixed release."""
        version = (fixed and self.fixed) or self.version
        project = Project(self.name, version, self.needs, self.lists)
        folder = set_up_once(project, work / f"{self.name}-{version}")
        if added := (fixed and self.added_when_fixed) or self.added:
            (folder / "checkout/test_added.py").write_text(added)
        return folder


def set_up_once(project: Project, folder: Path) -> Path:
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        host.set_up(project, folder)
        (folder / "ready").touch()
    return folder


_MATCHINFO = """
import sys
from sqlite_fts4 import decode_matchinfo
def test_decode():
    assert decode_matchinfo((3).to_bytes(4, {})) == (3,)
"""
_XDF = """
import struct
import pyxdf
HEADER = (b"<info><name>a</name><type>b</type><channel_count>2</channel_count>"
          b"<nominal_srate>10</nominal_srate><channel_format>int16</channel_format></info>")
def chunk(tag, body):
    return struct.pack("<BIH", 4, len(body) + 2, tag) + body
def test_load(tmp_path):
    samples = struct.pack("<IBB", 0, 1, 1) + struct.pack("<Bd2h", 8, 1.0, 192, 255)
    path = tmp_path / "a.xdf"
    path.write_bytes(b"XDF:" + chunk(2, bytes(4) + HEADER) + chunk(3, samples))
    streams, _ = pyxdf.load_xdf(str(path), synchronize_clocks=False, dejitter_timestamps=False)
    assert streams[0]["time_series"].tolist() == [[192, 255]]
"""
_COMPACT = """
from json_tricks import loads
def test_decode():
    text = '{"__ndarray__": "b64:AAAAAAAA+D8=", "dtype": "float64", "shape": [1]}'
    assert loads(text).tolist() == [1.5]
"""
_SKETCHES = """
import pickle
from datasketch import LeanMinHash, MinHash, MinHashLSH, bBitMinHash
def sketch():
    found = MinHash(num_perm=16)
    found.update(b"word")
    return found
def test_b_bit():
    small = bBitMinHash(sketch(), 2)
    assert pickle.loads(pickle.dumps(small)) == small
def test_lean():
    lean = LeanMinHash(sketch())
    assert pickle.loads(pickle.dumps(lean)) == lean
def test_index():
    index = MinHashLSH(num_perm=16, params=(4, 4))
    index.insert("a", sketch())
    assert index.query(sketch()) == ["a"]
"""
_MESSAGE = """
import io
from dbus_fast import Message
from dbus_fast._private.unmarshaller import Unmarshaller
def test_read():
    # A method's reply, in big-endian order, with the one number 258.
    data = bytes.fromhex("42020001 00000004 00000001 0000000f 05017500 00000001 08016700 01750000")
    assert Unmarshaller(io.BytesIO(data + bytes.fromhex("00000102"))).unmarshall().body == [258]
"""
_PACK = """
import ormsgpack
def test_map():
    assert ormsgpack.unpackb(ormsgpack.packb({"abc": 1, "é": 2})) == {"abc": 1, "é": 2}
    assert ormsgpack.unpackb(b"\\x81\\xa3abc\\x01")["abc"] == 1
"""

RELEASES = [
    Release(
        "sqlite-fts4",
        "1.0.1",
        "1.0.3",
        ["test_added.py:5"],
        added=_MATCHINFO.format("'little'"),
        added_when_fixed=_MATCHINFO.format("sys.byteorder"),
    ),
    Release(
        "bitarray",
        "2.3.4",
        "2.3.5",
        ["_bitarray.c:242"],
        "bitarray/test_bitarray.py -k 'test_ilshift or test_insert_random'",
    ),
    Release(
        "subliminal",
        "2.4.0",
        "2.5.0",
        ["test_subtitle.py:206"],
        "tests/test_subtitle.py -k line_ending",
    ),
    Release("pyxdf", "1.16.6", "1.16.8", ["pyxdf.py:477"], added=_XDF),
    # The lines that its fix changed: the test's packing, or the conversion.
    Release(
        "wyoming",
        "1.7.1",
        "1.11.0",
        [r"(test_pyaudioop.py:7|/pyaudioop.py:(9\d|1[0-3]\d))"],
        "tests/test_pyaudioop.py",
    ),
    Release("json-tricks", "3.17.3", None, ["decoders.py:328"], needs="numpy", added=_COMPACT),
    Release(
        "pydicom",
        "3.0.2",
        None,
        ["numpy_handler.py:127", "numpy_handler.py:202", "processing.py:170", "processing.py:465"],
        "tests/test_waveform.py tests/pixels/test_processing.py "
        "-k 'test_as_raw or test_uint08_16 or test_sequence_bit_shift'",
        needs="numpy pydicom-data",
    ),
    Release(
        "datasketch",
        "2.0.0",
        None,
        [r"b_bit_minhash.py:(168|170)", r"lean_minhash.py:(315|318)", "lsh.py:553"],
        needs="pytest-cov",
        lists=False,
        added=_SKETCHES,
        symmetric=True,
    ),
    Release("bitstruct", "8.21.0", "8.24.0", ["c.c:4(3[234]|49|5[01])"], "tests/test_c.py"),
    Release(
        "watchdog",
        "2.1.2",
        "2.1.4",
        ["test_inotify_c.py:6[234]"],
        "tests/test_inotify_c.py -k late_double",
        needs="pytest-cov pytest-timeout flaky",
        lists=False,
    ),
    Release(
        "dbus-fast",
        "2.37.0",
        None,
        ["unmarshaller.pxd:1(18|19|20)"],
        "test_added.py --no-cov",
        lists=False,
        needs="pytest-cov covdefaults",
        added=_MESSAGE,
    ),
    Release("ormsgpack", "1.12.1", "1.12.2", ["unicode.rs:1[345]"], lists=False, added=_PACK),
    Release(
        "orjson", "3.10.9", "3.10.10", ["int.rs:5[789]"], "test/test_type.py -k int_64", lists=False
    ),
    Release(
        "mpmath",
        "1.4.0a1",
        "1.4.0a2",
        ["test_convert.py:26[012]"],
        # The default image has NumPy 2, with which this test fails on any CPU.
        "mpmath/tests/test_convert.py -k compatibility --endian-image=bookworm",
        needs="numpy<2 hypothesis",
        lists=False,
    ),
]
