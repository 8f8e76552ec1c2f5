"""The manual's examples run, and print what it shows."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from endian.cli import main
from tests.support import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
VERSION = r"(Python|NumPy|onnxruntime|onnx|here,) \d+(\.\d+)+"


def blocks(page, *languages):
    """The language and the text of each such block, in the page's order."""
    pattern = rf"^```({'|'.join(languages)})\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A working folder that has the examples, as a clone does."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def bare_environment(tmp_path_factory):
    """The examples need no packages, and mirroring all of ours would take longer than they do."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder


@each_of([page for page in PAGES if blocks(page, "python")])
def test_python_examples(page, clone):
    names = {"__name__": "example"}
    for language, text in blocks(page, "python", "console"):
        if language == "python":
            run_python(text, page, names)
        else:
            for command in re.findall(r"^\$ ((?:cp|cd) .*)", text, re.MULTILINE):
                run_command(command)


@pytest.mark.endian("little")
@pytest.mark.slow
@each_of([page for page in PAGES if blocks(page, "console")])
def test_command_examples(page, clone, bare_environment, monkeypatch, capfd):
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_environment))
    names = {"__name__": "example"}
    for language, text in blocks(page, "python", "console"):
        if language == "python":
            run_python(text, page, names)  # It may write the files that the commands read.
            continue
        assert text.startswith("$ ")
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            expected = int(match[1]) if (match := re.search(r"# exit (\d)$", command)) else 0
            capfd.readouterr()
            code = run_command(command)
            out, err = capfd.readouterr()
            assert code == expected and shows(shown, out), f"{command}\n{out}{err}"


def run_python(source, page, names):
    if any(re.search("Session|Server", text) for _, text in blocks(page, "python")):
        pytest.importorskip("onnxruntime")
    exec(compile(source, str(page), "exec"), names)


def run_command(command):
    match shlex.split(command, comments=True):
        case ["cd", folder]:
            os.chdir(folder)
            return 0
        case ["endian", "test", *arguments]:  # It handles signals, so it gets a process.
            return subprocess.run([sys.executable, "-m", "endian", "test", *arguments]).returncode
        case ["endian", *arguments]:
            return main(arguments)
        case words:
            return subprocess.run(words).returncode


def shows(shown, printed):
    """Whether the manual's output is the real one. "..." is any text, and versions may differ."""
    shown, printed = (re.sub(VERSION, r"\1 X", text) for text in (shown, printed))
    pattern = ".*".join(re.escape(piece.strip("\n")) for piece in shown.split("..."))
    return re.fullmatch(pattern, printed.strip("\n"), re.DOTALL)


def test_a_wrong_line_of_output_is_noticed():
    assert shows("...\nat wire.py:7\n...\n", "header\nat wire.py:7\ntotals\n")
    assert not shows("...\nat wire.py:7,\n...\n", "header\nat wire.py:8,\ntotals\n")
    assert not shows("", "a warning\n")


def test_the_readme_links_to_files_that_exist():
    """MkDocs checks the links of the other pages."""
    links = re.findall(r"\]\((?!https?:)([^)#]+)", README.read_text("utf-8"))
    assert [link for link in links if not (ROOT / link).exists()] == []


@pytest.mark.endian("little")
@pytest.mark.slow
def test_the_site_builds_in_strict_mode(tmp_path):
    pytest.importorskip("material")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.endian("little")
@pytest.mark.slow
def test_python_examples_pass_a_users_strict_mypy(tmp_path):
    pytest.importorskip("mypy")
    for number, page in enumerate(PAGES):
        source = "\n".join(text for _, text in blocks(page, "python"))
        if re.search(r"^(from|import) endian", source, re.MULTILINE):
            (tmp_path / f"example_{number}_{page.stem.replace('-', '_')}.py").write_text(source)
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
