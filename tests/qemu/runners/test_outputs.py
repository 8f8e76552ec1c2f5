"""Reading what GoogleTest, Catch2 and Rust print. The samples follow real runs."""

import json
from types import SimpleNamespace

import pytest

from endian.qemu.runners import _cases, _programs, cargo, meson
from endian.qemu.runners._cases import Ended
from endian.qemu.runners.ctest import CTestRunner

GOOGLETEST = """[==========] Running 5 tests from 1 test suite.
[ RUN      ] Wire.Fine
[       OK ] Wire.Fine (1 ms)
[ RUN      ] Wire.Skip
[  SKIPPED ] Wire.Skip (0 ms)
[ RUN      ] Wire.Load/0
/src/g.cc:7: Failure
Expected equality of these values:
  load()
    Which is: 16777216
  1u
    Which is: 1

[  FAILED  ] Wire.Load/0, where GetParam() = 1 (3 ms)
[ RUN      ] Wire.Crash
"""
DASHES, DOTS = "-" * 79, "." * 79
CATCH = f"""c is a Catch2 v3.7.1 host application.
{DASHES}
loads a word
  inner
{DASHES}
/src/c.cc:5
{DOTS}

/src/c.cc:5: FAILED:
  CHECK( load() == 1 )
with expansion:
  16777216 (0x1000000) == 1

{"=" * 79}
test cases: 2 | 1 passed | 1 failed
"""
LIBTEST = """
running 4 tests
test a::fine ... ok
test a::loads ... FAILED
test panics - should panic ... ok
test slow ... ignored, takes long

failures:

---- a::loads stdout ----

thread 'a::loads' (7) panicked at src/lib.rs:9:5:
assertion `left == right` failed
  left: [0, 0, 0, 1]
 right: [1, 0, 0, 0]

failures:
    a::loads

test result: FAILED. 2 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out
"""
CARGO_FAILED = "error: test failed, to rerun pass `--lib`\n"


def outcomes(reports):
    return {report.nodeid: report.outcome for report in reports}


def test_a_backtrace_is_no_part_of_the_message():
    output = "thread 'a' panicked at src/lib.rs:9:5:\nboom\nstack backtrace:\n   0: unwind\n"
    crash = _cases.report("w", "a", Ended("failed"), output).crash
    assert crash == ("src/lib.rs", 9, "panicked at src/lib.rs:9:5: boom")


def test_googletest_cases_and_the_one_that_crashed():
    *_, load, crash = found = _cases.of_program(
        "g", Ended("failed", "crashed (SIGABRT)"), GOOGLETEST, list
    )
    assert list(outcomes(found).values()) == ["passed", "skipped", "failed", "failed"]
    assert (load.nodeid, load.crash[:2]) == ("g::Wire.Load/0", ("/src/g.cc", 7))
    assert load.reversal == "16777216 is 1 with its 4 bytes reversed"
    assert (crash.nodeid, crash.crash[2]) == ("g::Wire.Crash", "crashed (SIGABRT)")


@pytest.mark.parametrize(
    ("outcome", "output", "expected"),
    [
        # It calls exit(0) in a case, is meant to fail, or fails after its last case.
        ("passed", "[ RUN      ] A.b\n", {"g": "failed"}),
        ("passed", GOOGLETEST.removesuffix("[ RUN      ] Wire.Crash\n"), {"g": "passed"}),
        ("failed", "[ RUN      ] A.b\n[       OK ] A.b\n", {"g": "failed"}),
        ("failed", "plain words", {"g": "failed"}),
        ("skipped", "", {"g": "skipped"}),
        # It has no cases, or runs one of them twice.
        ("passed", "[==========] Running 0 tests from 0 test suites.\n", {"g": "skipped"}),
        (
            "failed",
            "[ RUN      ] A.b\n[  FAILED  ] A.b\n[ RUN      ] A.c\n[       OK ] A.c\n"
            "[ RUN      ] A.b\n[       OK ] A.b\n",
            {"g::A.b": "failed", "g::A.c": "passed"},
        ),
    ],
)
def test_where_the_cases_and_the_runner_disagree(outcome, output, expected):
    assert outcomes(_cases.of_program("g", Ended(outcome), output, list)) == expected


def test_a_known_failure_cannot_hide_a_crash_after_the_last_case():
    output = GOOGLETEST.removesuffix("[ RUN      ] Wire.Crash\n")
    *_, last = _cases.of_program("ns::g", Ended("failed", "crashed (SIGSEGV)"), output, list)
    assert (last.nodeid, last.location[0], last.crash[2]) == ("ns::g", "ns::g", "crashed (SIGSEGV)")
    assert last.sections == [("not tested", "ns::g ended early, so 2 of its cases have no result")]


@pytest.mark.parametrize(("cause", "resumes"), [("crashed (SIGABRT)", True), ("Timeout", False)])
def test_the_cases_after_a_crash_are_run_or_named(cause, resumes):
    def resume(program, done):
        assert (program, done) == ("g", ["Wire.Fine", "Wire.Skip", "Wire.Load/0", "Wire.Crash"])
        output = f"Note: Google Test filter = -{':'.join(done)}\n[ RUN      ] A.b\n[  OK ] A.b\n"
        return _cases.of_program("g", Ended("passed"), output, list)

    first, notes = _cases.of_program("g", Ended("failed", cause), GOOGLETEST, list), []
    *_, last = _cases.past_crashes(first, resume, notes)
    assert last.nodeid == ("g::A.b" if resumes else "g::Wire.Crash")
    assert notes == ([] if resumes else ["g ended early, so 1 of its cases have no result"])


def test_catch2_cases_that_are_skipped_or_may_fail():
    skip = f"{DASHES}\nskips\n{DASHES}\n/src/c.cc:9\n{DOTS}\n\n/src/c.cc:9: SKIPPED:\n"
    output = skip + CATCH.replace("1 failed", "1 failed as expected")

    def list_cases(*filters):
        return ["loads a word"] if filters else ["loads a word", "skips"]

    found = _cases.of_program("c", Ended("passed"), output, list_cases)
    assert outcomes(found) == {"c::loads a word": "passed", "c::skips": "skipped"}


def test_catch2_cases():
    found = _cases.of_program("c", Ended("failed"), CATCH, lambda: ["loads", "loads a word"])
    assert outcomes(found) == {"c::loads": "passed", "c::loads a word": "failed"}
    assert found[1].reversal == "16777216 is 1 with its 4 bytes reversed"


def test_rust_cases():
    found = list(cargo._reports("w", LIBTEST))
    assert outcomes(found) == {
        "w::a::fine": "passed",
        "w::a::loads": "failed",
        "w::panics": "passed",
        "w::slow": "skipped",
    }
    assert found[1].crash[:2] == ("src/lib.rs", 9)
    assert found[1].reversal == "00 00 00 01 is 01 00 00 00 with its 4 bytes reversed"


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (
            f"{CARGO_FAILED}process didn't exit successfully: `w` (signal: 11, SIGSEGV)",
            "crashed (SIGSEGV)",
        ),
        (f"timeout: sending signal TERM to command\n{CARGO_FAILED}", "Timeout"),
        ("", "ended in the middle"),
    ],
)
def test_a_rust_test_that_never_ends_is_named(ending, words):
    first, last = cargo._reports("w", f"running 2 tests\ntest a ... ok\ntest b ... {ending}\n")
    assert (first.outcome, last.nodeid, last.outcome) == ("passed", "w::b", "failed")
    assert words in last.crash[2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("with expansion:\n  6.896490392174587e-41f == 1.5f\n\n", "is 1.5 with its 4 bytes"),
        ("  left: `256`,\n right: `1`', src/lib.rs:1:1", "256 is 1 with its 2 bytes"),
        (
            "equality of these values:\n  a\n    Which is: { '\\x1' (1), 'A' (65, 0x41) }\n"
            "  b\n    Which is: { 'A' (65, 0x41), '\\x1' (1) }\n",
            "01 41 is 41 01 with its 2 bytes",
        ),
        ('equality of these values:\n  "\\x1\\0\\x3\\x4"\n  "\\x4\\x3\\0\\x1"\n', "its 4 bytes"),
        ("t.c:256: expected 0x01020304, got 0x04030201", "0x04030201, in the message, is"),
        ("t.c:256:1: expected 3, got 4", None),
    ],
)
def test_reversed_values_are_explained(text, words):
    found = _cases.explain(text)
    assert words in found if words else found is None


@pytest.mark.parametrize(
    ("log", "asked_for", "named"),
    [
        ("GTest_DIR:PATH=GTest_DIR-NOTFOUND\n", ["gmock.pc", "gtest.pc"], "gtest"),
        ("GTest_DIR:PATH=GTest_DIR-NOTFOUND\nGTEST_LIBRARY:FILEPATH=/usr/lib/g.a\n", [], None),
        ("Run-time dependency cmocka found: NO (tried pkgconfig)\n", ["cmocka.pc"], "cmocka"),
        ("Catch2_DIR:PATH=Catch2_DIR-NOTFOUND\n", [], "catch2"),
    ],
)
def test_an_optional_test_framework_is_added_or_named(tmp_path, log, asked_for, named):
    (tmp_path / "log").write_text(log)
    paths = []
    tools = SimpleNamespace(widen=lambda output, tried: paths.extend(tried))
    build = SimpleNamespace(folder=tmp_path, is_twin=False, tools=tools, notes=[])
    _programs.add_frameworks(build, "log")
    assert sorted(path.rpartition("/")[2] for path in paths) == asked_for
    assert [note.split()[5] for note in build.notes] == ([f"{named},"] if named else [])


def test_no_test_that_ctest_starts_is_lost():
    output = [
        "    Start 1: aborts\n",
        "1/4 Test #1: aborts ...................Subprocess aborted***Exception:   0.11 sec\n",
        "    Start 2: faults\n",
        "2/4 Test #2: faults ...................***Exception: SegFault  0.10 sec\n",
        "    Start 3: passes\n",
        "3/4 Test #3: passes ...................   Passed  1234.05 sec\n",
        "    Start 4: vanishes\n",
        "    Start 5: regex\n",
        "5/5 Test #5: regex ....***Failed  Required regular expression not found. Regex=[^1\n",
        "]  0.10 sec\n",
    ]
    runner = SimpleNamespace(arguments=[], _listed=[])
    build = SimpleNamespace(folder="build", output=b"", lines=lambda *command: output)
    reports = CTestRunner.test(runner, build, None)
    assert {report.nodeid: report.crash and report.crash[2] for report in reports} == {
        "aborts": "crashed (Subprocess aborted)",
        "faults": "crashed (SegFault)",
        "passes": None,
        "vanishes": "CTest started the test, and gave no result",
        "regex": "CTest says: Failed Required regular expression not found. Regex=[^1",
    }


SUMMARY = "\ntest result: ok. 2 passed\n"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        # A test's own output looks like a result.
        (
            "running 2 tests\ntest a ... \ntest x ... FAILED\n\nfailures:\nok\ntest b ... ok\n"
            + SUMMARY,
            {"w::a": "passed", "w::b": "passed"},
        ),
        # Since the 2024 edition, doctests run in two groups.
        (
            f"{LIBTEST}\nrunning 1 test\ntest b ... ok, so FAILED\n\nfailures:\n    b\n\n"
            "test result: FAILED.\n",
            {"w::a::fine": "passed", "w::a::loads": "failed", "w::panics": "passed"}
            | {"w::slow": "skipped", "w::b": "failed"},
        ),
        # The program fails after its tests, or exits with 0 before they have ended.
        (
            f"running 1 test\ntest a ... ok\n{SUMMARY}{CARGO_FAILED}",
            {"w::a": "passed", "w": "failed"},
        ),
        ("running 2 tests\ntest a ... ok\n", {"w::a": "passed", "w": "failed"}),
        # It has its own harness, has no tests, or only lists them.
        ("test one ... ok\n", {"w": "passed"}),
        (f"thread 'main' panicked\n{CARGO_FAILED}", {"w": "failed"}),
        (f"running 0 tests\n{SUMMARY}", {}),
        ("a: test\n\n1 test, 0 benchmarks\n", {}),
    ],
)
def test_odd_rust_programs(output, expected):
    assert outcomes(cargo._reports("w", output)) == expected


def test_each_entry_of_mesons_log_is_read_once_whatever_the_setup(tmp_path):
    (tmp_path / "meson-logs").mkdir()
    text = "".join(json.dumps({"name": name}) + "\n" for name in "abc")

    def lines(*command):
        for end in 5, 20, 20, len(text):
            yield "a line\n"
            (tmp_path / "meson-logs/endian-setup.json").write_text(text[:end])

    entries = meson._logged(SimpleNamespace(folder=tmp_path, lines=lines), [])
    assert [entry["name"] for entry in entries] == ["a", "b", "c"]
