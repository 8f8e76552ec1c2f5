"""Verdicts, from one real run that has a failure of each kind."""

import re
import shutil
from pathlib import Path

import pytest

from endian.qemu.engine import causes
from endian.qemu.engine.guests import Description
from endian.qemu.engine.results import Verdict
from endian.qemu.engine.usage import UsedPackage
from endian.qemu.engine.verdicts import Judge
from endian.qemu.plugin.pairing import pair
from endian.qemu.plugin.protocol import PlainReport
from tests.qemu.engine.projects import reused_project

SUITE = """
    import ctypes, os, struct, subprocess, sys
    from pathlib import Path
    import pytest

    BIG = sys.byteorder == "big"
    NATIVE = "ENDIAN_GUEST" not in os.environ
    state = {}

    def test_cached(request):
        cache = request.config.cache
        if cache.get("mine/one", None) is None:
            cache.set("mine/one", struct.pack("=I", 1).hex())
        assert cache.get("mine/one", None) == "01000000"
    def test_subtest(subtests, same_bytes):
        with subtests.test():
            pytest.skip("not today")
        same_bytes(struct.pack("=I", 1))
    def test_fewer_subtests(subtests):
        with subtests.test():
            if BIG:
                pytest.skip("not there")
    @pytest.mark.parametrize("data", [struct.pack("=H", 258)])
    def test_id(data): assert data == b"\\2\\1"
    @pytest.mark.parametrize("data", [struct.pack("=H", 258)])
    def test_id_and_bytes(data, same_bytes): same_bytes(data)
    if not BIG:
        def test_undefined(): pass

    def test_library(): ctypes.CDLL(str(Path("libhost.so").absolute()))
    @pytest.mark.parametrize("n", range(3))
    def test_module(n):
        if not NATIVE:
            import no_such_module
    def test_program(): subprocess.run(["true" if NATIVE else "no-such-program"])
    def test_slow(): subprocess.run(["sleep", "9" if BIG else "0"], timeout=0.1 if BIG else 60)
    def test_flaky():
        with open(Path(os.environ["OUTSIDE"], "runs on s390x"), "a") as runs:
            runs.write("." if BIG else "")
            assert not BIG or runs.tell() > 2
    def test_flaky_in_the_twin():
        with open(Path(os.environ["OUTSIDE"], "runs in the twin"), "a") as runs:
            runs.write("" if BIG or NATIVE else ".")
            assert NATIVE or (not BIG and runs.tell() < 3)

    def test_prepares(): state.update(one=struct.pack("=H", 1), spoilt=not NATIVE)
    @pytest.mark.endian("little")
    def test_left_out_on_s390x(): state.update(one=b"\\1\\0" if NATIVE else None)
    def test_needs_the_earlier(): assert state["one"] == b"\\1\\0"
    def test_spoilt_by_the_earlier(): assert not state.get("spoilt")
"""


@pytest.mark.endian("little")
def test_each_kind_of_failure(tmp_path_factory):
    project = reused_project(tmp_path_factory, test_it=SUITE)
    maps = Path("/proc/self/maps").read_text()
    shutil.copy(re.search(r"/\S+/libm[.-]\S*so\S*", maps)[0], project.folder / "libhost.so")
    result = project.run("--endian=both", "--junitxml=junit.xml", "--tb=short")
    assert result.returncode == 1
    verdicts, summary = project.verdicts(), result.stdout.partition("= byte order =")[2]
    assert {name.removesuffix(" [s390x]"): verdict for name, verdict in verdicts.items()} == {
        "test_cached": "s390x only",
        "test_subtest": "s390x only",
        r"test_id[\x01\x02]": "s390x only",
        r"test_id_and_bytes[\x01\x02]": "s390x only",
        "test_library": "missing in the guest",
        **{f"test_module[{n}]": "missing in the guest" for n in range(3)},
        "test_program": "missing in the guest",
        "test_slow": "timeout under emulation",
        "test_flaky": "flaky",
        "test_flaky_in_the_twin": "flaky",
        "test_needs_the_earlier": "s390x only",
        "test_spoilt_by_the_earlier": "package versions",
    }
    for words in (
        "  3 tests: the module no_such_module; add its distribution to python-packages\n    test_",
        "test_library: the library libhost.so; add its package to debian-packages",
        "test_program: the program no-such-program; add its package to debian-packages",
        "3 test(s) passed natively but were skipped or absent on s390x",
        "test_undefined: no such test on s390x",
        "test_fewer_subtests: 1 subtest(s) skipped",
        "first differs at test_it.py:46, in test_prepares",
    ):
        assert words in summary
    assert summary.count("test_module[1]") == summary.count("::test_cached") == 1


class Recorded:
    """Stands for the reruns. `fails` has, for each machine, the tests that fail there.

    A name such as "b after a" fails only if the other test ran before it.
    """

    def __init__(self, **fails):
        self.fails, self.runs = fails, []

    def run(self, machine, tests, collectors=(), twin="first"):
        machine = machine if twin == "first" else twin
        self.runs.append(f"{machine}: {' '.join(tests)}")
        rules = [rule.partition(" after ") for rule in self.fails.get(machine, ())]
        failed = {name for name, _, other in rules if not other or other in tests}
        return {name: [report(name, name in failed)] for name in tests}


def report(name, failed, message="assert 0"):
    crash = ("a.py", 1, message)
    return PlainReport(name, "call", "failed" if failed else "passed", text=message, crash=crash)


@pytest.mark.parametrize(
    ("s390x", "twin", "verdict", "runs"),
    [
        (["b"], [], Verdict.S390X_ONLY, ["twin: b", "s390x: b"]),
        (["b"], ["b"], Verdict.PACKAGE_VERSIONS, ["twin: b", "s390x: b", "twin: a b"]),
        ([], [], Verdict.FLAKY, ["twin: b", "s390x: b", "twin: a b", "s390x: a b"]),
        (["b after a"], [], Verdict.S390X_ONLY, ["twin: b", "s390x: b", "twin: a b", "s390x: a b"]),
        (["b after a"], ["b after a"], Verdict.PACKAGE_VERSIONS, None),
    ],
)
def test_a_verdict_follows_from_the_reruns(s390x, twin, verdict, runs):
    reruns = Recorded(s390x=s390x, twin=twin)
    judge = Judge(reruns, {name: [report(name, name == "b")] for name in "abc"})
    assert judge.verdicts(["b"]) == {"b": verdict}
    assert runs in (None, reruns.runs)


def test_a_failure_that_repeats_once_by_chance_is_flaky():
    reruns = Recorded(s390x="ab")
    judge = Judge(reruns, {name: [report(name, True)] for name in "ab"})
    assert judge.verdicts(["a", "b"]) == dict.fromkeys("ab", Verdict.S390X_ONLY)
    reruns.fails["s390x"] = "b"
    assert judge.flaky("twin", ["a", "b"]) == set()
    assert judge.flaky("s390x", ["a", "b"]) == {"a"}


def test_a_failure_that_needs_an_earlier_test_is_not_flaky():
    judge = Judge(Recorded(s390x=["b after a"]), {n: [report(n, n == "b")] for n in "ab"})
    assert judge.verdicts(["b"]) == {"b": Verdict.S390X_ONLY}
    assert judge.flaky("s390x", ["b"]) == set()


def test_a_timeout_is_not_waited_for_again():
    reruns = Recorded()
    judge = Judge(reruns, {"a": [report("a", True, "Failed: Timeout >1s")]})
    assert judge.verdicts(["a"]) == {"a": Verdict.TIMEOUT}
    assert reruns.runs == ["twin: a"]


def test_the_emulator_is_blamed_only_for_the_same_failure():
    ran = {name: [report(name, True)] for name in "abc"}
    ran["c"] = [ran["c"][0]._replace(crash=("a.py", 2, "assert 0"))]
    judge = Judge(Recorded(s390x="abc", emulated="bc"), ran)
    judge.verdicts(list(ran))
    assert judge.caused_by_the_emulator(list(ran)) == ["b"]


@pytest.mark.parametrize(
    ("here", "native", "pairs"),
    [
        ("a b", "c d", {"a": "c", "b": "d"}),
        ("a b c", "b a d", {"a": "b", "b": "a", "c": "d"}),
        ("a b", "b a", {}),
        ("a b", "c", {}),
    ],
)
def test_pairing(here, native, pairs):
    assert pair({"f": here.split(), "new": ["x"]}, {"f": native.split()}) == pairs


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ModuleNotFoundError: No module named 'yaml'", 'add "pyyaml" to python-packages'),
        ("ModuleNotFoundError: No module named 'tkinter'", '"python3-tk" to debian-packages'),
        ("ModuleNotFoundError: No module named 'mine._ext'", "not built"),
        ("ModuleNotFoundError: No module named 'numpy._core'", None),
        ("ModuleNotFoundError: No module named 'os.gone'", None),
        (
            "OSError: cannot load library 'libsndfile.so': libsndfile.so: cannot open shared "
            "object file: No such file or directory",
            "the library libsndfile.so;",
        ),
        ("ModuleNotFoundError: No module named 'a'\n\nE   assert 256 == 1", None),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data.bin'", None),
        ("""assert "No module named 'a'" in text""", None),
    ],
)
def test_what_is_missing(text, words):
    guest = Description("forky", "3.14", "proot", {"numpy": "1.26"}, {}, {}, [])
    used = {"pyyaml": UsedPackage("6", ["yaml"]), "numpy": UsedPackage("2.0", ["numpy"])}
    found = causes.missing(
        [PlainReport("a.py", "collect", "failed", text=f"E   {text}")], used, guest
    )
    assert words in found if words else found is None
