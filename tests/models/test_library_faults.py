import json
import os
import signal
import subprocess
import sys
import time

import pytest

from endian.cli import _libraries
from endian.models.damage.hazards import _KNOWN
from endian.models.library_faults.onnx_probes import LIBRARIES
from endian.models.library_faults.probing import Library, Probe, ProbeResult, expect, run_all

# The suite has threads by now. These children take no lock that one of them could hold.
forks = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


def library(module, *jobs):
    probes = tuple(Probe(f"p{at}", "fault", "workaround", job) for at, job in enumerate(jobs))
    return Library(module, list(probes))


def answer(byteorder, *results):
    report = {"byteorder": byteorder, "probes": [result.as_json() for result in results]}
    return "there", subprocess.CompletedProcess([], 0, json.dumps(report).encode(), b"")


@forks
def test_every_ending_is_a_result(capfd):
    jobs = [
        lambda: expect(b"\x3f\xc0", b"\xc0\x3f"),
        lambda: os.kill(os.getpid(), signal.SIGKILL),
        lambda: os._exit(7),
        lambda: 1 / 0,
        lambda: os.environ.update(SPOILT="yes"),
        lambda: os.write(1, b"chatter") and expect(os.environ.get("SPOILT"), None),
    ]
    results = run_all([library("json", *jobs), library("no_such_library", print)])
    assert [(result.status, result.seen) for result in results] == [
        ("faulty", "got 3f c0, not c0 3f"),
        ("crashed", "Killed"),
        ("crashed", "exit code 7"),
        ("not run", "ZeroDivisionError: division by zero"),
        ("sound", ""),
        ("sound", ""),
        ("not installed", ""),
    ]
    assert capfd.readouterr().out == ""


@forks
def test_a_hang_and_a_crash_on_import(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.syspath_prepend(tmp_path)
    libraries = [library("json", lambda: time.sleep(60)), library("crashing", print)]
    assert [(result.status, result.seen) for result in run_all(libraries, seconds=1)] == [
        ("crashed", "it hung for 1 s"),
        ("crashed", "on import: Killed"),
    ]


def test_each_warning_about_onnx_has_a_probe():
    names = {probe.name for each in LIBRARIES for probe in each.probes}
    assert {each.fault for each in _KNOWN.values() if each.fault.startswith("onnx")} <= names


@pytest.mark.endian("little")
def test_no_fault_shows_on_a_little_endian_host():
    output = subprocess.check_output([sys.executable, "-m", "endian.models.library_faults"])
    statuses = {each["probe"]: each["status"] for each in json.loads(output)["probes"]}
    assert set(statuses.values()) <= {"sound", "not installed"}
    assert statuses["onnx-make-tensor"] == statuses["ml-dtypes-pickle"] == "sound"


def test_the_report(cli, monkeypatch):
    results = [
        ProbeResult("a", "1.0", "a-load", "faulty", "got 2", "swaps", "use b"),
        ProbeResult("a", "1.0", "a-save", "sound", "", "drops", "use c"),
        ProbeResult("z", None, "z-load", "not installed", "", "", ""),
    ]
    monkeypatch.setattr(_libraries, "_run", lambda settings: answer("big", *results))
    result = cli("doctor", "--libraries")
    assert result.code == 1
    assert result.out.endswith(
        "a: swaps\n  workaround: use b\nnot installed: z\n1 fault in there\n"
    )
    monkeypatch.setattr(_libraries, "_run", lambda settings: answer("big", *results[1:]))
    assert cli("doctor", "--libraries").code == 0
    monkeypatch.setattr(_libraries, "_run", lambda settings: answer("little", *results[1:]))
    assert cli("doctor", "--libraries").code == 3


@pytest.mark.slow
def test_the_faults_of_the_real_libraries(cli, tmp_path, monkeypatch):
    """From a little-endian host this probes the default image, and on s390x the host itself."""
    monkeypatch.chdir(tmp_path)
    result = cli("doctor", "--libraries", "--json")
    probes = {each["probe"]: each for each in json.loads(result.out)["probes"]}
    assert result.code == 1
    assert probes["onnx-make-tensor"]["seen"].startswith("got 3f c0 00 00")
    known = {
        "onnx-to-array": "1.12",
        "onnxruntime-sparse": "1.23",
        "onnxruntime-save-ort": "1.23",
        "onnxruntime-save-external": "1.23",
        "onnxruntime-save-16-bit": "1.23",
        "onnxruntime-inputs": "1.",
        "ml-dtypes-read": "0.5",
        "ml-dtypes-assign": "0.5",
        "ml-dtypes-pickle": "0.5",
        "gguf-dequantize": "0.19",
        "gguf-write": "0.19",
    }
    for name, version in known.items():
        if (probes[name]["version"] or "").startswith(version):
            assert probes[name]["status"] == "faulty", name
    assert not [name for name, probe in probes.items() if probe["status"] == "not run"]
