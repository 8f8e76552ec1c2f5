"""What the summary says of a build that made no compiled module."""

from types import SimpleNamespace

import pytest

from endian.qemu.environment.fallbacks import check_project


@pytest.mark.parametrize(
    ("has_sources", "missing", "said"),
    [(True, [], True), (False, ["it lacked a.h"], True), (False, [], False)],
)
def test_a_pure_project_that_was_built_in_case_gets_no_caveat(tmp_path, has_sources, missing, said):
    built = SimpleNamespace(site=tmp_path, missing=missing, log="log")
    lines = check_project("app", set(), built, [], "s390x", has_sources=has_sources)
    assert any("made no extension module" in line for line in lines) == said
