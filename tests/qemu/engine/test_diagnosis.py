"""Failures that are easily given the wrong verdict, and investigations that go wrong."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from endian.qemu.engine.diagnosis import Diagnosis
from endian.qemu.engine.guests import Description
from endian.qemu.engine.reruns import Reruns
from endian.qemu.engine.results import Results, Verdict
from endian.qemu.engine.traces import failures
from endian.qemu.engine.traces.runs import TracedRuns
from endian.qemu.plugin.protocol import SessionSpec
from tests.qemu.engine.projects import reused_project
from tests.qemu.engine.test_outcome import session

pytestmark = pytest.mark.endian("little")

SUITE = """
    import os, struct, subprocess, sys, threading
    from hypothesis import given, settings, strategies

    def test_memory_limit():
        code = "import resource as r; r.setrlimit(r.RLIMIT_AS, (1<<29, 1<<29)); bytearray(1<<30)"
        child = subprocess.run([sys.executable, "-c", code], capture_output=True)
        assert b"MemoryError" in child.stderr
    def test_threads():
        assert len(os.listdir("/proc/self/task")) == threading.active_count()
    def test_abort_is_quiet():
        child = subprocess.run([sys.executable, "-c", "import os; os.abort()"], capture_output=True)
        assert child.stderr == b""
    def test_order_with_no_hint():
        assert sys.byteorder == "little"

    # The fault shows only for the tenth number that s390x draws at first, which no rerun would.
    drawn, unlucky = [], os.environ["OUTSIDE"] + "/unlucky"
    @settings(deadline=None, database=None, derandomize=False, max_examples=20)
    @given(strategies.integers(2**40, 2**62))
    def test_example(n):
        drawn.append(n)
        if drawn[9:] and n >> 45 and sys.byteorder == "big" and not os.path.exists(unlucky):
            open(unlucky, "w").write(str(n))
        rare = os.path.exists(unlucky) and open(unlucky).read() == str(n)
        data = struct.pack("=Q" if rare else "<Q", n)
        assert data == n.to_bytes(8, "little")

    def test_long_generator():
        total = sum(i * i for i in range(1_000_000)) % 2**32
        assert struct.pack("=I", total) == total.to_bytes(4, "little")
"""


@pytest.mark.slow
def test_the_emulator_a_rare_example_and_a_long_generator(tmp_path_factory):
    project = reused_project(tmp_path_factory, test_it=SUITE)
    result = project.run("--endian=both", "--junitxml=junit.xml", "--tb=line")
    assert {name.split()[0]: verdict for name, verdict in project.verdicts().items()} == {
        "test_memory_limit": "emulator",
        "test_threads": "emulator",
        "test_abort_is_quiet": "emulator",
        "test_order_with_no_hint": "s390x only",
        "test_example": "s390x only",
        "test_long_generator": "s390x only",
    }
    assert "first differs at test_it.py:26, in test_example" in result.stdout
    assert "first differs at test_it.py:31, in test_long_generator" in result.stdout


def diagnose(tmp_path, seconds_a_rerun):
    def run(spec, **options):
        result = session("passed" if spec.machine == "twin" else "failed")
        result.seconds = seconds_a_rerun
        return result

    class Guests(dict):
        workspace = SimpleNamespace(folder=tmp_path)

    guest = SimpleNamespace(describe=lambda: Description("forky", "3.14", "proot"))
    runner = SimpleNamespace(root=tmp_path, guests=Guests(s390x=guest, twin=guest), run=run)
    runner.has_native_run = True
    results = Results(session("passed"), session("failed", 1))
    results.s390x.tests["test_0"][0] = results.s390x.tests["test_0"][0]._replace(reversal="seen")
    Diagnosis(runner, SessionSpec("s390x"), results.s390x, results).failures("lines")
    return results


def test_an_error_in_trace_analysis_costs_only_the_line(tmp_path, monkeypatch):
    monkeypatch.setattr(failures, "faulty_lines", lambda *arguments: {}["bug"])
    results = diagnose(tmp_path, 0)
    assert results.verdicts == {"test_0": Verdict.S390X_ONLY}
    assert results.notes == ["tracing 1 failure(s) failed: KeyError('bug')"]


def test_an_investigation_that_runs_out_of_time_says_so(tmp_path):
    results = diagnose(tmp_path, 1000)
    assert results.verdicts == {"test_0": Verdict.UNKNOWN}
    assert "was stopped after 60 s" in results.notes[0]


def test_the_control_runs_even_if_s390x_has_used_up_the_time(tmp_path):
    def run(spec, twin, **options):
        Path(spec.trace.file).write_text('"test_0"\n{"totals": []}\n')
        ran.append((spec.machine, twin))
        result = session("passed")
        result.seconds = 100 if spec.machine == "s390x" else 1
        return result

    (tmp_path / "sessions").mkdir()
    guests, ran = SimpleNamespace(workspace=SimpleNamespace(folder=tmp_path)), []
    runner = SimpleNamespace(root=tmp_path, guests=guests, run=run)
    reruns = Reruns(runner, SessionSpec("s390x"), [])
    reruns.allow(30)
    TracedRuns(reruns).compare(["test_0"])
    assert ran == [("twin", "first"), ("s390x", "first"), ("twin", "second")]
    assert reruns.out_of_time


@pytest.mark.slow
def test_a_hang_is_stopped_and_a_busy_test_is_a_timeout(tmp_path_factory):
    suite = """
        import os, struct, sys
        def test_waits():
            source, sink = os.pipe()
            os.write(sink, b"ok")
            (size,) = struct.unpack("H", b"\\2\\0")
            body = b""
            while len(body) < size:
                body += os.read(source, size)
        def test_spins():
            while sys.byteorder == "big": pass
        def test_later(): pass
    """
    project = reused_project(tmp_path_factory, test_it=suite)
    result = project.run(
        "--endian=both", "--endian-timeout=4", "--junitxml=junit.xml", "--tb=short"
    )
    assert "s390x:  2 failed, 1 passed" in result.stdout
    assert project.verdicts() == {
        "test_waits [s390x]": "s390x only",
        "test_spins [s390x]": "timeout under emulation",
    }
    assert "first differs at test_it.py:6, in test_waits" in result.stdout
