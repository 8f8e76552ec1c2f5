"""`--endian-baseline`. Most of these run pytest in this process, taken for a big-endian one."""

import pytest

from endian.qemu.plugin import hooks
from endian.qemu.plugin.baseline_file import Baseline
from tests.qemu.engine.projects import reused_project

HEAD = "# endian baseline 2\n# Tests known to fail on s390x.\n"
VERSION_1 = HEAD.replace("2", "1")
SUITE = """
    import pytest
    @pytest.fixture
    def broken(): raise OSError
    def test_fails(): assert False
    def test_error(broken): pass
    def test_passes(): pass
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(hooks, "byte_order", lambda: "big")
    pytester.makepyfile(test_it=SUITE)
    ours = ("-p", "endian.qemu.plugin", "--endian-baseline=known.txt")
    return lambda *arguments: pytester.runpytest_inprocess(*ours, *arguments)


def test_an_update_keeps_what_did_not_run(run, pytester):
    pytester.makepyfile(test_broken="raise OSError")
    known = pytester.path / "known.txt"
    known.write_text(
        f"{VERSION_1}test_it.py::test_passes\ntest_it.py::test_fails\ngone.py::test_it\n"
    )
    result = run("--endian-baseline-update", "-k", "not fails")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["known.txt is written: 2 added, 2 removed"])
    lines = "test_it.py::test_fails\ntest_broken.py => OSError\ntest_it.py::test_error => OSError\n"
    assert known.read_text() == HEAD + lines

    pytester.makepyfile(test_broken="def test_mended(): pass")
    result = run("-x")
    result.assert_outcomes(passed=2, xfailed=2)
    result.stdout.fnmatch_lines(["2 known s390x fail*", "1 now pass(es)*", "  test_broken.py"])


@pytest.mark.skipif(pytest.version_tuple < (8,), reason="this pytest does not collect folders")
def test_a_folder_that_can_be_collected_again_is_dropped(run, pytester):
    pytester.makepyfile(**{"a/b/conftest": "raise OSError", "a/b/test_inner": "def test(): pass"})
    known = pytester.path / "known.txt"
    run("--endian-baseline-update")
    assert "a/b => OSError" in known.read_text().splitlines()

    (pytester.path / "a/b/conftest.py").unlink()
    run().stdout.fnmatch_lines(["1 now pass(es)*", "  a/b"])
    run("--endian-baseline-update")
    assert "a/b" not in known.read_text()


def test_a_listed_test_or_file_that_fails_in_another_way_fails_the_run(run, pytester):
    pytester.makepyfile(test_broken="assert 0")
    run("--endian-baseline-update")
    assert run().ret == 0
    pytester.makepyfile(test_broken="def broken(:", test_it=SUITE.replace("assert False", "typo"))
    result = run("--continue-on-collection-errors")
    result.assert_outcomes(passed=1, failed=1, errors=1, xfailed=1)
    result.stdout.fnmatch_lines(
        [
            "test_broken.py is listed, but now fails in another way: SyntaxError",
            "test_it.py::test_fails is listed, but now fails in another way: NameError",
        ]
    )


def test_an_update_keeps_patterns_and_comments(run, pytester):
    pytester.makepyfile(
        test_it="""
        import pytest
        @pytest.mark.parametrize("n", [0, 1, 2])
        def test_many(n): assert 2 / n == 1
        @pytest.mark.parametrize("sign", ["*", "+"])
        def test_sign(sign): assert sign == "+"
        """
    )
    known = pytester.path / "known.txt"
    known.write_text(f"{HEAD}\n# Why.\ntest_it.py::test_many[*] => AssertionError  # A note.\n")
    run().assert_outcomes(passed=2, failed=2, xfailed=1)
    run("--endian-baseline-update")
    assert known.read_text().splitlines()[2:] == [
        "",
        "# Why.",
        "test_it.py::test_many[*] => AssertionError|ZeroDivisionError  # A note.",
        "test_it.py::test_sign[\\*] => AssertionError",
    ]
    run().assert_outcomes(passed=2, xfailed=3)


@pytest.mark.parametrize(
    ("version", "line", "excused", "not_excused"),
    [
        (1, "a.py::t[*]", "a.py::t[*]", "a.py::t[1]"),
        (1, "a.py::t[x # y => z]", "a.py::t[x # y => z]", "a.py::t[x"),
        (2, "a.py::t[x # y => z]  # Note", "a.py::t[x # y => z]", "a.py::t[x"),
        (2, "a.py::t[1] => OSError # a => b", "a.py::t[1]", "a.py::t1"),
        (2, "a.py::*[é-*]", "a.py::T::t[é-1]", "b.py::t[é-1]"),
    ],
)
def test_what_a_line_covers(tmp_path, version, line, excused, not_excused):
    (tmp_path / "known").write_text(f"# endian baseline {version}\n{line}\n", encoding="utf-8")
    baseline = Baseline(tmp_path / "known", updating=False)
    assert baseline.excuses(excused, "OSError") and not baseline.excuses(not_excused, "OSError")


def test_a_new_failure_fails_with_a_file_saved_on_windows(run, pytester):
    text = f"\ufeff{VERSION_1}test_it.py::test_error\n".replace("\n", "\r\n")
    (pytester.path / "known.txt").write_bytes(text.encode())
    run().assert_outcomes(passed=1, failed=1, xfailed=1)


@pytest.mark.parametrize(
    ("text", "words"), [("# endian baseline 3\n", "newer endian"), ("notes\n", "is no baseline")]
)
def test_another_file_is_not_overwritten(run, pytester, text, words):
    (pytester.path / "known.txt").write_text(text)
    result = run("--endian-baseline-update")
    assert result.ret != 0 and words in result.stderr.str()
    assert (pytester.path / "known.txt").read_text() == text


@pytest.mark.endian("little")
def test_on_s390x(tmp_path_factory):
    project = reused_project(
        tmp_path_factory,
        test_it="""
        import os, sys
        def test_crashes(): assert sys.byteorder == "little" or os.abort()
        def test_order(): assert sys.byteorder == "little"
        """,
    )
    arguments = ("--endian=both", "--endian-baseline=known.txt")
    result = project.run(*arguments)
    assert result.returncode == 2 and "known.txt is missing" in result.stdout
    assert project.run(*arguments, "--endian-baseline-update", "-pxdist", "-n1").returncode == 0
    listed = "test_it.py::test_crashes => crash\ntest_it.py::test_order => AssertionError\n"
    assert (project.folder / "known.txt").read_text() == HEAD + listed
    result = project.run(*arguments, "-k", "order")
    assert result.returncode == 0 and "s390x:  1 known to fail" in result.stdout
