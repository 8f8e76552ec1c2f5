"""Reports past a screenful, and progress on a terminal."""

import json
import os
import select
import sys
from types import SimpleNamespace

import pytest

from endian.cli._report import Page, ReportTable, Row, names_text, next_command, show
from endian.progress import counted, showing_progress
from tests.serialization.models import external, int16, model_of, raw
from tests.support import save


@pytest.fixture
def long_model(tmp_path):
    dense = [int16(f"block.{index}.fc1.bias") for index in range(60)]
    dense += [raw("table", 1, [80], "0000c03f" * 80), external("gone", 1, [1], location="gone")]
    return save(tmp_path / "m.onnx", model_of(dense=dense))


def test_a_long_table_is_summed_up_after_its_conclusion(cli, long_model):
    result = cli("inspect", long_model)
    lines = [" ".join(line.split()) for line in result.out.splitlines() if line]
    assert result.code == 2 and lines == [
        f"{long_model}: an ONNX model with 62 tensors, 141 values",
        "tensors type shape storage names",
        "1 FLOAT [1] external gone",
        "1 FLOAT [80] raw table",
        "60 INT16 [1] raw block.*.fc1.bias",
        "name type shape storage sha256",
        "gone FLOAT [1] external unreadable",
        "Add --all to list every tensor, or --name PATTERN for some.",
    ]


@pytest.mark.parametrize(
    ("options", "rows"),
    [("--all", 62), ("--name block.*.bias", 60), ("--name k.1 --name table", 12)],
)
def test_the_rest_can_be_listed(cli, long_model, options, rows):
    lines = cli("inspect", long_model, *options.split()).out.splitlines()
    assert len(lines) == rows + 2 and "62 tensors" in lines[-1]


def test_json_stays_whole(cli, long_model):
    assert len(json.loads(cli("inspect", long_model, "--json").out)["tensors"]) == 62
    assert (
        "--name: not allowed with argument --json"
        in cli("inspect", long_model, "--json", "--name", "x").err
    )


def test_a_name_that_fits_nothing_is_said(cli, cases):
    result = cli("inspect", "mlp.onnx", "--name", "w3")
    assert result.code == 0 and "no name fits 'w3'" in result.err


def test_groups_past_the_first_few_are_counted(capsys):
    rows = [Row((f"w{index}", index // 4)) for index in range(50)]
    page = Page(tables=[ReportTable(("name", "kind"), rows, grouped_by=["kind"])])
    show(SimpleNamespace(ok=True), lambda report: page, SimpleNamespace(json=False, all=False))
    assert "... and 10 tensors in 3 more groups\n" in capsys.readouterr().out
    assert names_text(["q.1", "k.1"]) == "q.1, ..."


def test_the_next_command_can_be_pasted():
    assert next_command("Do", "repair", "my $model.onnx") == "Do: endian repair 'my $model.onnx'"


def test_progress_is_drawn_on_a_terminal_and_erased(monkeypatch):
    screen, terminal = os.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("CI", raising=False)
    pytest.importorskip("rich")

    def read_until(ending, seen=b""):
        while ending not in seen:
            assert select.select([screen], [], [], 30)[0], seen
            seen += os.read(screen, 4096)

    with os.fdopen(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        with showing_progress("opening") as progress:
            next(counted(range(2000), "reading\a", progress))
            read_until(rb"opening, now reading\x07 1 of 2,000")
        read_until(b"\x1b[2K")
    os.close(screen)
