"""The generated reference agrees with the code."""

import runpy

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.endian("little")  # It is the same on both, and imports every extra.


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs" / "generate.py"))


def test_the_reference_is_current(generator):
    for page in generator["PAGES"]:
        written = (generator["FOLDER"] / f"{page}.md").read_text("utf-8")
        assert written == generator["render"](page), "run `python docs/generate.py`"


def test_every_setting_is_described(generator):
    described = {name for name, _, doc in generator["members"](generator["Settings"]) if doc}
    assert {key.replace("-", "_") for key in generator["KEYS"]} == described
