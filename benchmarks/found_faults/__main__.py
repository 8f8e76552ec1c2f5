"""`python -m benchmarks.found_faults [FOLDER]`: each confirmation must fail on s390x alone."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.harness import report

RELEASES = """
    cdflib==1.3.16 dbfread==2.0.7 edfio==0.4.18 flowio==1.4.0 gguf==0.19.0 laspy==2.7.0
    meshio==5.3.5 nptdms==1.14.0 openai==3.76.1 pyabf==2.3.8 pybloom-live==4.0.0 pygltflib==1.16.5
    python-tds==1.17.1 scapy==2.8.0 tensorboardx==2.6.5
"""


def main(folder: Path) -> None:
    venv, checkout = folder / "venv", folder / "checkout"
    checkout.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("confirmations.py"), checkout / "test_found.py")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv, "install", "-q", "--no-compile"]
    subprocess.run([*pip, "pytest", *RELEASES.split()], check=True)
    test = [sys.executable, "-m", "endian", "test", "--python", venv, "-q", "--tb=no"]
    subprocess.run([*test, "--junitxml=../report.xml"], cwd=checkout)
    cases = list(ElementTree.parse(folder / "report.xml").iter("testcase"))
    confirmed = sum(case.find(".//property[@value='s390x only']") is not None for case in cases)
    total = len(cases) // 2
    report("faults that are not confirmed", total - confirmed, total, at_most=0, unit="faults")


with tempfile.TemporaryDirectory() as scratch:
    main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
