"""`endian compare` from end to end. tests/models/test_compare_runs.py has the rules."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

SCRIPT = r"""
cat; date +%T.%N
echo again >> log.txt
printf '\1\0\0\0' | od -An -td4 > count.txt
if [ "$(uname -m)" = s390x ]; then rm old.txt; fi
"""


def test_each_run_has_the_same_input_and_a_clean_workspace(tmp_path):
    folder = tmp_path / "mon projet é"
    folder.mkdir()
    before = {"log.txt": "first\n", "old.txt": "old\n"}
    for name, text in before.items():
        (folder / name).write_text(text)

    def compare(script):
        command = [sys.executable, "-m", "endian", "compare", "--json", "--", "sh", "-c", script]
        done = subprocess.run(command, cwd=folder, input=b"piped\n", stdout=subprocess.PIPE)
        return done.returncode, json.loads(done.stdout)

    code, report = compare(SCRIPT)
    outputs = {each["name"]: each for each in report["outputs"]}
    assert (code, report["reason"]) == (1, "in count.txt, old.txt")
    assert outputs["count.txt"]["differences"][-1] == "16777216 is 1 with its 4 bytes reversed"
    assert outputs["old.txt"]["differences"] == ["deleted only on s390x"]
    assert (outputs["stdout"]["compared"], outputs["stdout"]["ignored"]) == (1, 1)
    assert len(report["kept"]) == 3
    for kept in map(Path, report["kept"].values()):
        assert (kept / "stdout").read_text().startswith("piped\n")
        assert (kept / "files/log.txt").read_text() == "first\nagain\n"
    assert {path.name: path.read_text() for path in folder.iterdir()} == before

    code, report = compare("echo done; uname -m >../elsewhere")
    assert (code, report["verdict"]) == (1, "NOT PROVEN")

    code, report = compare("echo done; uname -m >$HOME/endian-test-result")
    assert code == 1 and "wrote to ~/endian-test-result" in report["reason"]
    assert not (Path.home() / "endian-test-result").exists()
