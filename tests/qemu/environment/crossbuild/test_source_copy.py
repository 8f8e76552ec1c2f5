"""What a build is seen to use. The builds here are native shell commands, which are quick."""

import os
import subprocess
import sys

import pytest

from endian.qemu.environment.crossbuild.inputs import BuildInputs
from endian.qemu.environment.crossbuild.source_copy import SourceCopy
from endian.qemu.environment.crossbuild.syscalls import PathListener
from endian.qemu.environment.discovery.tree import walk
from endian.settings import Settings
from tests.qemu.environment.packages import ELF, write

pytestmark = pytest.mark.endian("little")

FILES = {
    "p/README.md": "text",
    "p/.coverage": "data",
    "p/unused.c": "",
    "p/pkg/data.wav": "",
    "p/.hidden/flags": "-O",
    "p/tables/a.tbl": "1",
    "p/pkg/a.py": "",
    "p/script.sh": "echo $NAMED_IN_SCRIPT  # Also reads *.dat.",
    "core/wire.h": "wire",
    "core/host.o": ELF,
    "vendor/far.h": "far",
}
BUILD = """
    ls . > /dev/null; test -d tests; cat .coverage
    cat README.md .hidden/flags ../core/wire.h tables/*.tbl {0}/vendor/far.h pkg/a.py
    "{1}" -ISc 'import os; list(os.walk("pkg/data.wav"))'
    sh script.sh; test -e FAST || test -e ../core/host.o || echo done > ../core/out.txt
"""


def build(folder, *, traced=True, cache="cache"):
    root = write(folder, FILES) / "p"
    copy = SourceCopy(root, walk(root), folder / "cache/work", Settings(cache_dir=folder / cache))
    with PathListener(copy.record) as listener:
        command = ["sh", "-c", f'cd "$0"; {BUILD.format(folder, sys.executable)}', copy.folder]
        output = subprocess.check_output(command, preexec_fn=listener.attach)
    assert listener.complete
    facts = copy.inputs([("pkg/a.py", "pkg/a.py")], traced=traced)
    inputs = BuildInputs(str(root), *facts, {}, ["ASKED"], [], [], traced)
    inputs.note_variables(os.environ)
    return output, inputs


def test_neighbours_are_copied_as_they_are_needed(tmp_path):
    output, inputs = build(tmp_path)
    assert (output, inputs.unchanged()) == (b"text-Owire1far\n", True)
    assert (tmp_path / f"cache/work/tree{tmp_path}/core/out.txt").exists()
    assert not (tmp_path / "core/out.txt").exists()


@pytest.mark.parametrize(
    ("name", "matters"),
    [
        *((name, True) for name in ("p/README.md", "p/.hidden/flags", "p/tables/b.tbl", "p/FAST")),
        *((name, True) for name in ("core/wire.h", "vendor/far.h")),
        *((name, False) for name in ("p/unused.c", "p/pkg/a.py", "p/tables/x.log", "core/new.h")),
        *((name, True) for name in ("p/new.c", "p/new.dat", "p/tests/new.c", "p/tables/new.any")),
        *((name, False) for name in ("p/notes.txt", "p/baseline.json", "p/tests/test_new.py")),
        ("p/.coverage", False),
        ("p/pkg/data.wav", False),
    ],
)
def test_a_file_matters_if_the_build_read_it_or_looked_for_it(tmp_path, name, matters):
    _, inputs = build(tmp_path)
    write(tmp_path, {name: "edit"})
    assert inputs.unchanged() is not matters


@pytest.mark.parametrize(
    ("name", "matters"),
    [("ASKED", True), ("NAMED_IN_SCRIPT", True), ("CMAKE_FOO", True), ("NAMED_ELSEWHERE", False)],
)
def test_so_does_a_variable(tmp_path, monkeypatch, name, matters):
    _, inputs = build(tmp_path)
    monkeypatch.setenv(name, "secret")
    assert inputs.unchanged() is not matters
    _, inputs = build(tmp_path / "again")
    assert bool(inputs.variables[name]) is matters, "only a variable that matters has a digest"
    monkeypatch.setenv(name, "changed")
    assert inputs.unchanged() is not matters


def test_a_build_cannot_write_to_a_large_file_of_the_checkout(tmp_path):
    root = write(tmp_path / "p", {"table.bin": b"host"})
    os.truncate(root / "table.bin", 25_000_000)
    copy = SourceCopy(root, walk(root), tmp_path / "work", Settings(cache_dir=tmp_path / "cache"))
    (copy.folder / "table.bin").write_bytes(b"s390x")
    assert (root / "table.bin").stat().st_size == 25_000_000


@pytest.mark.parametrize("name", ["p/unused.c", "p/pkg/a.py", "p/new.any"])
def test_where_nothing_can_be_traced_every_file_matters(tmp_path, name):
    _, inputs = build(tmp_path, traced=False)
    assert inputs.unchanged()
    write(tmp_path, {name: "edit"})
    assert not inputs.unchanged()


@pytest.mark.parametrize("name", ["p/README.md", "vendor/far.h"])
def test_a_project_inside_the_cache_folder_is_no_source_release(tmp_path, name):
    _, inputs = build(tmp_path, cache=".")
    assert inputs.unchanged()
    write(tmp_path, {name: "edit"})
    assert not inputs.unchanged()
