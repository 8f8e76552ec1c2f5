"""Which failures are traced, and which of lint's findings are suspects."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from endian.qemu.engine.traces import runs
from endian.qemu.engine.traces.failures import by_cause, choose
from endian.qemu.engine.traces.suspects import Suspects
from endian.qemu.plugin.protocol import PlainReport
from tests.qemu.engine.traces.samples import EXTENSION


def chosen(messages):
    failures = {
        name: [PlainReport(name, "call", "failed", text=message, crash=("a.py", 1, message))]
        for name, message in messages.items()
    }
    return choose(by_cause(failures))


def test_a_thousand_failures_of_one_cause_do_not_crowd_out_another():
    many = {f"test_{n}": f"ValueError: {n}" for n in range(1000)}
    assert chosen(many | {"other": "EOFError"}) == ["test_0", "other", "test_999", "test_500"]


def test_one_helpers_assertions_are_many_causes_but_few_are_traced():
    found = chosen({f"test_{n}[{m}]": "AssertionError" for n in range(1000) for m in "ab"})
    assert 50 < len(found) <= 60
    assert "test_986[a]" in found


def test_suspects_in_python_are_in_the_functions_that_ran(tmp_path):
    source = "import struct\ndef {}(f):\n    return struct.unpack('I', f.read(4))\n"
    (tmp_path / "a.py").write_text(source.format("idle") + source.format("read"))
    _, *found = Suspects(tmp_path).python([("a.py", "Reader.read"), ("gone.py", "read")])
    assert [line.partition(": ")[0] for line in found] == ["    a.py:6, in read"]


def test_suspects_in_c_start_with_what_was_called(tmp_path):
    pytest.importorskip("tree_sitter")
    (tmp_path / "fast.c").write_text(EXTENSION)
    checkout = Suspects(tmp_path)
    for called, lines in (("fast.first_word", ["8", "5"]), ("fast.other", ["5"])):
        _, *found = checkout.compiled([called], ["fast.other"])
        assert [line.split(",")[0] for line in found] == [f"    fast.c:{n}" for n in lines]
    (tmp_path / "other.c").write_text("void PyInit_gauge(void) {}")
    assert Suspects(tmp_path).compiled(["gauge.Packet"], []) == ["  lint finds no suspect there"]
    for dependency in "elsewhere", "ast":
        assert "no source file for that module" in checkout.compiled([f"{dependency}.read"], [])[0]


def test_long_traces_are_left_out_from_the_least_wanted(monkeypatch):
    lengths, ran = {"a": 50_000, "b": 50_000, "c": 5}, []
    step = SimpleNamespace(inputs="xy", outputs="z")

    def trace(self, order, orders):
        ran.append((order, "".join(orders.tests)))
        return runs.Traced({name: [step] * lengths[name] for name in orders.tests}, {}, {})

    monkeypatch.setattr(runs.TracedRuns, "_trace", trace)
    monkeypatch.setattr(runs, "Compared", lambda *traces: None)
    traced = runs.TracedRuns(SimpleNamespace(root=None, overtime=nullcontext))
    assert traced.compare_affordable(["a", "b", "c"], [], ["b", "a", "c"])[1] == ["a"]
    assert ran == [("little", "abc"), ("little", "bc"), ("big", "bc"), ("control", "bc")]
