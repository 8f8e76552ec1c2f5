"""The setting `python`."""

import pytest

from endian import HostError
from tests.qemu.environment.crossbuild.edits import QUESTION, EditedProject

pytestmark = pytest.mark.endian("little")


@pytest.mark.slow
def test_a_project_is_built_and_run_by_the_chosen_python(tmp_path, guest, monkeypatch):
    monkeypatch.setenv("ENDIAN_PYTHON", "3.13")
    root = EditedProject(tmp_path / "checkout", monkeypatch, seed=0).root
    code = f"{QUESTION}; import sys, pytest; print(sys.version_info[:2], sys.byteorder)"
    assert guest(root, code, image="forky").out == f"{(0,) * 9}\n(3, 13) big"


def test_one_that_the_suite_lacks_is_refused_with_those_it_has(tmp_path, guest):
    with pytest.raises(HostError, match=r"asks for 3\.2, but Debian \w+ has 3\.1\d"):
        guest(tmp_path, "", python="3.2")
