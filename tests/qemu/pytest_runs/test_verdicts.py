"""Verdicts, from one real run that has a failure of each kind."""

import re
import shutil
from pathlib import Path

import pytest

from endian.qemu.pytest_runs.journal.events import PlainReport
from endian.qemu.pytest_runs.launch.request import Description
from endian.qemu.pytest_runs.native.pairing import pair
from endian.qemu.pytest_runs.native.usage import Used
from endian.qemu.pytest_runs.verdicts import causes
from tests.qemu.pytest_runs.pytest_sessions import reused_project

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
        if BIG and not Path("failed once").exists():
            Path("failed once").touch()
            assert False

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
        "first differs at test_it.py:42, in test_prepares",
    ):
        assert words in summary
    assert summary.count("test_module[1]") == summary.count("::test_cached") == 1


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
    used = {"pyyaml": Used("6", ["yaml"]), "numpy": Used("2.0", ["numpy"])}
    found = causes.missing(
        [PlainReport("a.py", "collect", "failed", text=f"E   {text}")], used, guest
    )
    assert words in found if words else found is None
