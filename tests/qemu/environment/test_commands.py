"""`endian test` and `endian run` on a project that has an environment of its own."""

import subprocess
import sys
import venv

import pytest

from endian.qemu.debian.suites import HOSTS, host_architecture
from tests.qemu.environment.packages import S390X, X86, install, wheel, write

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

TESTS = {
    "requirements.txt": "",
    "test_a.py": "import endian_aside\ndef test_passes(): pass",
    "test_b.py": "import endian_json\ndef test_version(): assert endian_json.version == '1'",
}
IN_THE_GUEST = """
import endian_pure, zoneinfo
print(endian_pure.version, zoneinfo.ZoneInfo("US/Eastern"))
"""


def test_the_guest_mirrors_it_and_the_summary_names_each_substitute(tmp_path, links, monkeypatch):
    def endian(*arguments):
        command = [sys.executable, "-Pm", "endian", *arguments]
        return subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True).stdout

    monkeypatch.delenv("ENDIAN_OMIT")
    root, env = write(tmp_path / "p", TESTS), tmp_path / "env"
    venv.create(env, symlinks=True)
    [site] = env.glob("lib/*/site-packages")
    install(site, "endian-pure", "7")
    for name in ("endian-aside", "endian-json"):
        install(site, name, "1", tag=X86)
        for machine in ("s390x", HOSTS[host_architecture()].machine):
            wheel(links, name, "2", tag=S390X.replace("s390x", machine))

    said = endian("test", f"--python={env}", "--endian=both", "--endian-diagnose=verdicts")
    differences = said.partition("What differs from the native run:\n")[2]
    assert differences.startswith("    endian-json is 2 on s390x, 1 here; the failing tests use it")
    for name in ("endian-aside", "endian-json"):
        assert f'python-packages = ["{name}==1"] in [tool.endian] gets that version' in said
    assert endian("run", f"--python={env}", "--", "python3", "-c", IN_THE_GUEST) == "7 US/Eastern\n"
