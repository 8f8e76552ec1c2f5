"""Looking at a value changes nothing, and equal values look alike on either byte order."""

import array
import hashlib
import io

import numpy as np
import pytest

from endian.qemu.plugin.tracing.snapshot import snapshot
from endian.qemu.plugin.tracing.statements import Statements


@pytest.mark.parametrize("base", [object, list, dict, str, bytes, int, Exception, io.BytesIO])
# Closing the BytesIO, when it is collected, meets the spy's `__getattribute__`.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_none_of_a_values_own_code_runs(base):
    called = []
    names = ["repr", "str", "iter", "len", "getitem", "eq", "bool", "getattribute", "array"]
    spies = {f"__{name}__": lambda *_, name=name: called.append(name) for name in names}
    value = type("Spy", (base,), spies | {"lazy": property(lambda _: called.append("lazy"))})()
    assert snapshot("x", [value, {"in": value}, b"seen"])["x[2]"].text == "b'seen'"
    assert called == []


def test_nothing_is_consumed(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"data")
    digest = hashlib.sha1(b"a")
    with path.open("rb") as file:
        sources = [iter(b"data"), (byte for byte in b"data"), io.BytesIO(b"data"), file]
        snapshot("x", [*sources, digest])
        assert [bytes(each) for each in sources[:2]] == [b"data"] * 2
        assert [each.read() for each in sources[2:]] == [b"data"] * 2
    assert digest.hexdigest() == "86f7e437faa5a7fce15d1ddcb9eaeaea377667b8"


def test_arrays_with_the_same_values_are_the_same():
    little, big = (snapshot("x", np.array([0] * 5 + [258], order + "u2")) for order in "<>")
    assert little["x"] == big["x"] != snapshot("x", np.array([0] * 5 + [513], "u2"))["x"]
    assert little["x"].text == "uint16 [..., 258]"
    assert len(little) + len(big) == 3  # One is marked as not native.


def test_a_typed_buffer_is_its_values_on_any_host():
    # The CRC-32 of 02 01.
    assert snapshot("x", array.array("H", [258]))["x"][1:3] == ("[258]", 0x04E840EB)


def test_reordered_bytes_differ_but_keep_their_rough_form():
    ours, reordered, other = (snapshot("x", each)["x"] for each in (b"\1\2", b"\2\1", b"\1\3"))
    assert ours != reordered
    assert ours.rough == reordered.rough != other.rough


def test_a_cycle_ends():
    value = [b"a"]
    value.append(value)
    assert list(snapshot("x", value)) == ["x[0]"]


def test_a_long_table_is_not_walked(tmp_path):
    (tmp_path / "data.py").write_text("table = [\n" + "    other,\n" * 600 + "]\n")
    statement = Statements(str(tmp_path / "data.py")).at(300)
    assert (statement.text, statement.reads, statement.writes) == ("table = ...", [], [("table",)])


def test_a_bare_annotation_makes_no_value(tmp_path):
    (tmp_path / "a.py").write_text("self.points: Record\n")
    assert Statements(str(tmp_path / "a.py")).at(1).writes == []
