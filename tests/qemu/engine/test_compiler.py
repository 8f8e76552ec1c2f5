"""Code that the host compiles for the guest behaves as if the guest had."""

import pytest

from tests.qemu.engine.projects import reused_project

pytestmark = pytest.mark.endian("little")

PADDING = f"\n    # {'.' * 600}\n"
CONFTEST = """
    import sys
    compiled = []
    sys.addaudithook(lambda event, given: event == "compile" and compiled.append(str(given[1])))
"""
TESTS = """
    import os, pytest
    from conftest import compiled

    def test_the_guest_compiles_only_what_warns():
        import plain
        with pytest.warns(SyntaxWarning):
            import warns
        names = {os.path.basename(path) for path in compiled}
        assert names & {"plain.py", "warns.py", "test_it.py"} == {"warns.py"}
        assert plain.first.__code__.co_filename == plain.__file__
        with pytest.raises(SyntaxError, match="broken.py"):
            import broken

    def test_assertions_are_rewritten():
        import plain
        assert plain.first() == 4
"""


def test_the_host_compiles_and_leaves_warnings_and_errors_to_the_guest(tmp_path_factory):
    unique = f"{PADDING}    # {tmp_path_factory.mktemp('new').stat().st_ctime_ns}\n"
    project = reused_project(
        tmp_path_factory,
        conftest=CONFTEST,
        test_it=TESTS + unique,
        plain="def first(): return memoryview(b'\\4\\0').cast('H')[0]" + unique,
        warns="same = 1 is 1" + unique,
        broken="def (" + unique,
    )
    done = project.run("--endian=big")
    assert "1 failed, 1 passed" in done.stdout
    assert "assert 1024 == 4" in done.stdout
