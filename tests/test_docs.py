"""The manual's examples run, and its tables agree with the code."""

import re
import shlex
import subprocess
import sys
from dataclasses import fields

import pytest

from endian import BlockType, ElementType, Limits
from endian.cli import main
from endian.models.damage.hazards import GRID_TYPES
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
VERSION = r"(Python|NumPy|onnxruntime|onnx|here,) \d+(\.\d+)+"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def type_table():
    rows = [
        "| Id | Type | dtype | Bits | Bytes a swap | Typed field |",
        "|---|---|---|---|---|---|",
    ]
    for each in ElementType:
        shared = f", {each.per_entry} an entry" if each.per_entry > 1 else ""
        swap = each.swap_width if each.swap_width > 1 else "none"
        cells = [int(each), each, each.dtype.name, each.bits or "varies", swap]
        rows.append(f"| {' | '.join(map(str, cells))} | `{each.field}`{shared} |")
    return "\n".join(rows)


def test_the_type_table_is_current():
    assert type_table() in (ROOT / "docs" / "library.md").read_text(), type_table()


def wide_fields(dtype):
    for name in dtype.names:
        if (field := dtype[name].base).names:
            yield from wide_fields(field)
        elif field.itemsize > 1:
            yield f"`{name}` {field.itemsize}"


def block_table():
    rows = [
        "| Id | Type | Values | Bytes | Reversed fields, with their widths | ggml on s390x |",
        "|---|---|---|---|---|---|",
    ]
    for each in BlockType:
        cells = [each.value, each, each.block_size, each.dtype.itemsize]
        cells += [", ".join(wide_fields(each.dtype)) or "none", "wrong" * (each in GRID_TYPES)]
        rows.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(rows)


def test_the_block_table_is_current():
    assert block_table() in (ROOT / "docs" / "formats.md").read_text(), block_table()


def test_every_limit_is_documented_with_its_default():
    text = (ROOT / "docs" / "limits.md").read_text()
    for limit in fields(Limits):
        assert f"| `{limit.name}` | {limit.default:,} " in text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pages_with("python")
def test_python_examples(page, cases):
    run_python(page)


def run_python(page):
    source = "\n".join(blocks(page, "python"))
    if re.search("Session|Server|onnxruntime", source):
        pytest.importorskip("onnxruntime")
    exec(compile(source, str(page), "exec"), {"__name__": "example"})


@pytest.mark.endian("little")
@pytest.mark.slow
@pages_with("console")
def test_command_examples(page, cases, capfd):
    text = "".join(blocks(page, "console"))
    commands = re.findall(r"^\$ endian (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
    assert commands
    run_python(page)  # It may write the files that the commands read.
    capfd.readouterr()
    for command, shown in commands:
        expected = int(match[1]) if (match := re.search(r"# exit (\d)$", command)) else 0
        code = main(shlex.split(command, comments=True))
        out, err = capfd.readouterr()
        assert code == expected and shows(shown, out), f"endian {command}\n{out}{err}"


def shows(shown, printed):
    """Whether the manual's output is the real one. "..." is any text, and versions may differ."""
    shown, printed = (re.sub(VERSION, r"\1 X", text) for text in (shown, printed))
    pattern = ".*".join(re.escape(piece.strip("\n")) for piece in shown.split("..."))
    return not shown or re.fullmatch(pattern, printed.strip("\n"), re.DOTALL)


@pytest.mark.endian("little")
@pytest.mark.slow
def test_python_examples_pass_a_users_strict_mypy(tmp_path):
    pytest.importorskip("mypy")
    for page in PAGES:
        source = "\n".join(blocks(page, "python"))
        if re.search(r"^(from|import) endian", source, re.MULTILINE):
            (tmp_path / f"example_{page.stem.replace('-', '_')}.py").write_text(source)
    # As with an installed package, only the user's files are judged, and not by our settings.
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--config-file=",
        "--follow-imports=silent",
    ]
    command += [f"--cache-dir={ROOT / '.mypy_cache' / 'examples'}", *tmp_path.iterdir()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
