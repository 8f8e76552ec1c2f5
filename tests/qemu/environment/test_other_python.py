"""The setting `python`."""

import pytest

from endian import HostError
from endian.qemu.environment.pythons import ranked_versions
from tests.qemu.environment.crossbuild.edits import QUESTION, EditedProject

pytestmark = pytest.mark.endian("little")


@pytest.mark.slow
def test_a_build_that_refuses_the_default_python_gets_the_nearest(
    tmp_path, guest, monkeypatch, capfd
):
    root = EditedProject(tmp_path / "checkout", monkeypatch, seed=0).root
    refusal = "import sys; assert sys.version < '3.14', 'this does not support Python 3.14'\n"
    (root / "backend.py").write_text(refusal + (root / "backend.py").read_text())
    code = f"{QUESTION}; import sys, pytest; print(sys.version_info[:2], sys.byteorder)"
    run = guest(root, code, image="forky")
    assert run.out == f"{(0,) * 9}\n(3, 13) big"
    assert (
        "the guest has Python 3.13, since a build does not support Python 3.14"
        in run.environment.all_notes
    )
    capfd.readouterr()
    (root / "test_new.py").write_text("import new")
    assert guest(root, code, image="forky").out == run.out
    assert "building" not in capfd.readouterr().err


def test_one_that_the_suite_lacks_is_refused_with_those_it_has(tmp_path, guest):
    with pytest.raises(HostError, match=r"asks for 3\.2, but Debian \w+ has 3\.1\d"):
        guest(tmp_path, "", python="3.2")


@pytest.mark.parametrize(
    ("host", "required", "expected"),
    [
        ("3.11", "", "3.14 3.13 3.15"),
        ("3.13", ">=3.9", "3.13 3.14 3.15"),
        ("3.11", ">=3.9,<3.14", "3.13"),
        ("3.11", "<3.12", "3.14"),
    ],
)
def test_the_hosts_version_comes_first_and_then_the_nearest_accepted(host, required, expected):
    assert ranked_versions(["3.13", "3.14", "3.15"], "3.14", host, required) == expected.split()
