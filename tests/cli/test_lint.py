import json
import sys
import tomllib
from pathlib import Path

import pytest

from endian.lint.rules import RULES
from endian.lint.run import lint_paths
from tests.support import ROOT

pytestmark = pytest.mark.endian("little")  # Source reads the same on both.

FAULTY = (
    "import struct, sys\né = f.write(struct.pack('I', 1))\nf.write(n.to_bytes(4, sys.byteorder))\n"
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    write("my café.py", "\ufeff" + FAULTY.replace("\n", "\r\n"))


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())


def found(cli, key, *arguments):
    findings = json.loads(cli("lint", "--json", *arguments).out)["findings"]
    return sorted({each[key] for each in findings})


def test_findings_are_printed_with_their_advice(cli):
    result = cli("lint")
    assert result.code == 1
    assert result.out.startswith("my café.py:2:13: EP001 struct format 'I' is in the host's byte")
    assert "already written" in result.out and "padding" in result.out
    assert result.out.endswith("2 findings in 1 file\n")


def test_less_likely_findings_need_all(cli):
    write("a.py", "def raw(x):\n    return x.tobytes()\n")
    quiet, loud = cli("lint", "a.py"), cli("lint", "a.py", "--all")
    assert (quiet.code, quiet.out) == (0, "0 findings in 1 file; --all shows 1 less likely\n")
    assert loud.code == 1 and "a.py:2:12: EP003" in loud.out


def test_a_file_that_does_not_parse_is_named_and_the_rest_go_on(cli):
    write("broken.py", "x = 1\ndef (")
    result = cli("lint")
    assert result.code == 1 and "broken.py was not read: line 2" in result.err
    assert cli("lint", "broken.py").code == 2


def test_without_the_parsers_c_is_not_called_clean(cli, monkeypatch):
    write("a.c", "int x;")
    monkeypatch.setitem(sys.modules, "tree_sitter", None)
    monkeypatch.delitem(sys.modules, "endian.lint.c.project", raising=False)
    result = cli("lint", "a.c")
    assert result.code == 3 and "[linter]" in result.err


def test_an_option_beats_a_variable_which_beats_the_table(cli, monkeypatch):
    write("pyproject.toml", '[tool.endian]\nselect = ["ep"]\nignore = ["EP006"]\n')
    assert found(cli, "rule") == ["EP001"]
    assert found(cli, "rule", "--select", "EP006") == ["EP006"]
    monkeypatch.setenv("ENDIAN_IGNORE", "EP001")
    assert found(cli, "rule") == ["EP006"]
    assert found(cli, "rule", "--ignore", "EC") == ["EP001", "EP006"]


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        ("", ["--select", "EP999"], "there is no rule 'EP999'"),
        ("", ["absent.py"], "absent.py: no such file"),
        ('ignore = "EP001"', [], "must be a list"),
        ("exclude = [1]", [], "must be a list"),
        ('exlude = ["a"]', [], "no setting 'exlude'; did you mean 'exclude'"),
        ("select = [", [], "not valid TOML"),
    ],
)
def test_bad_usage(cli, table, arguments, message):
    write("pyproject.toml", f"[tool.endian]\n{table}")
    result = cli("lint", *arguments)
    assert result.code == 2 and message in result.err


def test_ignored_and_excluded_files_and_environments_are_left_out(cli):
    for name in ("build/a.py", "src/made.py", "src/made_here.py", "env/a.py", "vendor/a.py"):
        write(name, FAULTY)
    write("env/pyvenv.cfg", "")
    write(".gitignore", "build/\nmade*.py\n")
    write("src/.gitignore", "!made_here.py\n")
    write("pyproject.toml", '[tool.endian]\nexclude = ["vendor"]\n')
    assert found(cli, "path") == ["my café.py", "src/made_here.py"]
    assert found(cli, "path", "build/a.py", "vendor/a.py") == ["build/a.py"]


def test_an_excluded_folder_need_not_be_readable(cli, monkeypatch):
    def iterdir(folder, listed=Path.iterdir):
        if folder.name == "private":
            raise PermissionError(13, "Permission denied")
        return listed(folder)

    write("src/private/a.py", "")
    write("src/a.py", "")
    monkeypatch.setattr(Path, "iterdir", iterdir)
    assert cli("lint", "src").code == 2
    write("pyproject.toml", '[tool.endian]\nexclude = ["private/"]\n')
    assert cli("lint", "src").code == 0


def test_sarif(cli):
    assert cli("lint", "--sarif", "out.sarif").code == 1
    (run,) = json.loads(Path("out.sarif").read_text())["runs"]
    assert [each["ruleId"] for each in run["results"]] == ["EP001", "EP006"]
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20caf%C3%A9.py"},
        "region": {"startLine": 2, "startColumn": 13},
    }


def test_sarif_can_be_uploaded_from_any_folder_with_a_broken_file(cli, monkeypatch):
    write(".git/HEAD", "")
    write("pkg/a.py", FAULTY)
    write("pkg/broken.py", "def (")
    monkeypatch.chdir("pkg")
    cli("lint", "--sarif", "out.sarif")
    (run,) = json.loads(Path("out.sarif").read_text())["runs"]
    (invocation,) = run["invocations"]
    assert invocation["executionSuccessful"] is True
    places = [run["results"][0], *invocation["toolExecutionNotifications"]]
    uris = [each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in places]
    assert uris == ["pkg/a.py", "pkg/broken.py"]


def test_files_in_other_languages_are_counted_and_reading_nothing_is_an_error(cli):
    for name in ("go/a.go", "go/b.go", "go/c.F90", "go/README.md"):
        write(name, "")
    result = cli("lint", "go")
    assert result.code == 2 and "no Python, Cython, C, C++ or Rust file was read" in result.err
    assert result.out == "0 findings in 0 files; 3 files in other languages not read (.f90, .go)\n"
    write("go/a.py", "")
    assert cli("lint", "go").code == 0
    assert cli("lint", "go/a.go", "go/a.py").code == 2


def test_lint_needs_no_cache(cli, monkeypatch):
    monkeypatch.setenv("ENDIAN_CACHE_DIR", "~nobody-by-this-name/cache")
    assert cli("lint").code == 1


def test_a_hook_may_name_only_excluded_files(cli):
    write("endian.toml", 'exclude = ["*.py"]')
    assert cli("lint", "my café.py").code == 0
    assert cli("lint").code == 2


def test_github_annotations_name_files_from_the_top_of_the_checkout(cli, tmp_path, monkeypatch):
    write("sub/a,b.py", FAULTY)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    monkeypatch.chdir("sub")
    assert "\n::warning file=sub/a%2Cb.py,line=2,col=13,title=endian EP001::" in cli("lint").out


def test_the_hook_installs_the_parsers():
    (hook,) = pytest.importorskip("yaml").safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert hook["additional_dependencies"] == extras["optional-dependencies"]["linter"]


@pytest.mark.parametrize("code", RULES)
def test_each_rule_has_an_example_that_is_found_and_a_fix_that_is_not(code):
    name = {"EP": "example.py", "EC": "example.c", "ER": "example.rs"}[code[:2]]
    write(name, RULES[code].example)
    marked = [at for at, line in enumerate(RULES[code].example.split("\n"), 1) if code in line]
    findings = lint_paths([name]).findings
    assert marked
    assert [(f.line, f.rule) for f in findings if f.likely] == [(at, code) for at in marked]
