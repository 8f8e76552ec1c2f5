from pathlib import Path
from xml.etree import ElementTree

import pytest

from endian.qemu.github import FailedTest, JobResults, annotations, job_summary, publish

pytestmark = pytest.mark.endian("little")

COUNTS = {"native": {"passed": 3}, "s390x": {"failed": 2, "passed": 1}}
ODD = "</td><b>é</b> | `a` *b* [c](d) &amp; @e\n\n# f\n::error::g, 100%0A"


def failure(name="test_a", path="src/a.py", line=3, certain=True, message="assert 1 == 2"):
    return FailedTest(name, "s390x only", message, path and Path(path), line, certain)


def rendered(results):
    """The summary as a Markdown parser understands it."""
    parser = pytest.importorskip("markdown_it").MarkdownIt()
    return ElementTree.fromstring(f"<body>{parser.render(job_summary(results))}</body>")


def cells(page):
    return [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]


def test_the_summary_has_counts_verdicts_lines_and_substitutions():
    failures = [failure(), failure("test_b", certain=False), failure("test_c", path=None)]
    page = rendered(JobResults(False, COUNTS, failures, ["numpy 2.4 in place of 2.5"]))
    assert page.find("h2").text == "endian: failed"
    assert page.find("ul/li/code").text == "numpy 2.4 in place of 2.5"
    assert cells(page) == [
        ["Run", "passed", "failed"],
        ["native", "3", "0"],
        ["s390x", "1", "2"],
        ["Test", "Verdict", "Line", "Message"],
        ["test_a", "s390x only", "src/a.py:3", "assert 1 == 2"],
        ["test_b", "s390x only", "src/a.py:3 (a guess)", "assert 1 == 2"],
        ["test_c", "s390x only", "", "assert 1 == 2"],
    ]


def test_names_and_messages_stay_text_in_the_summary():
    page = rendered(JobResults(False, COUNTS, [failure(ODD, "<i>.py", message=ODD)], [ODD]))
    assert cells(page)[-1] == [ODD, "s390x only", "<i>.py:3", ODD]
    assert page.find("ul/li/code").text == ODD
    assert {each.tag for each in page.iter()}.isdisjoint({"a", "b", "i", "em", "h1"})


def test_names_and_messages_stay_text_in_annotations():
    assert annotations([failure("t[a,b::c]\r\n\udcff", "x,y.py", message="5%\n::notice::z")]) == [
        "::error title=s390x only%3A t[a%2Cb%3A%3Ac]%0D%0A\\udcff,file=x%2Cy.py,line=3"
        "::The CPUs first differ at x,y.py:3%0A5%25%0A::notice::z"
    ]


def test_each_line_is_annotated_once_and_certain_ones_first():
    guesses = [failure(line=line, certain=False) for line in range(10, 30)]
    first, second, *_, last = found = annotations([*guesses, failure(), failure("test_b")])
    assert first.startswith("::error title=s390x only%3A test_a and 1 more,file=src/a.py,line=3::")
    assert "line=10::A guess" in second
    assert (len(found), last) == (11, "::notice::The job summary has all 22 failures.")


def test_a_summary_stays_under_githubs_limit():
    summary = job_summary(JobResults(False, COUNTS, [failure(message="<" * 5000)] * 200))
    assert len(summary.encode()) < 1 << 20
    assert f"The log has {200 - summary.count('test_a')} more" in summary


def test_paths_are_the_repositorys_and_only_github_gets_output(tmp_path, monkeypatch, capsys):
    (tmp_path / ".git").mkdir()
    (summary := tmp_path / "summary").write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    results = JobResults(False, COUNTS, [failure(), failure(path="/usr/lib/b.py")])
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    publish(results, tmp_path / "package")
    assert (capsys.readouterr().out, summary.read_text()) == ("", "earlier\n")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    publish(results, tmp_path / "package")
    inside, outside = capsys.readouterr().out.splitlines()
    assert "file=package/src/a.py,line=3" in inside and "file=" not in outside
    assert summary.read_text().startswith("earlier\n## endian: failed\n")
