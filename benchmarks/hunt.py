"""Other libraries' own suites, traced: `python -m benchmarks.hunt [--keep FOLDER] [NAME...]`.

For each, this prints endian's summary of some short tests that pass natively. It gives leads;
`found_faults` has those that were confirmed.
"""

import argparse
import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks._faulty_releases import set_up_once
from benchmarks.survey.projects import Project
from benchmarks.traces import endian_test

LIBRARIES = """
    amqp bitstring bitstruct cantools cbor2 cdflib dnspython hyperframe hyperloglog imageio
    kafka-python laspy maxminddb meshio mido mrcfile msgpack mutagen nibabel nptdms olefile pg8000
    piexif pmtiles pybloom-live pycdlib pyelftools pypng pyshp python-can rarfile smbprotocol
    tfrecord tifffile wsproto xxhash
"""
MOST_TESTS = 60
MOST_SECONDS = 0.05
# Without the project's own options, which ask for its coverage and documentation tools.
ARGUMENTS = "-p offline_plugin -o addopts= --continue-on-collection-errors --timeout=20"
NEEDS = "pytest-timeout hypothesis mock"


def hunt(name: str, folder: Path) -> str:
    try:
        set_up_once(Project(name, needs=NEEDS), folder)
    except (StopIteration, subprocess.CalledProcessError):
        return "it has no source release that installs"
    result = folder / "result.json"
    endian_test(folder, f"--endian=native {ARGUMENTS}", MOST_TESTS)
    native = json.loads(result.read_bytes()) if result.exists() else {"outcomes": {}}
    passed = (test for test, outcome in native["outcomes"].items() if outcome == "passed")
    tests = [test for test in passed if native["seconds"][test] < MOST_SECONDS]
    if not tests:
        return "its source release has no test that passes natively"
    summary, _ = endian_test(folder, f"--endian-trace {ARGUMENTS}", tests)
    return (
        summary.partition("\n")[2].partition("\n===")[0].partition("\n\n")[0]
        or f"MISSED: see {folder}/traces.log"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=LIBRARIES.split(), help="any on the index")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for checkouts, venvs and logs")
    parser.add_argument("--jobs", type=int, default=2, help="libraries at a time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(args.jobs) as pool:
        work = (args.keep or Path(temporary)).resolve()
        summaries = pool.map(lambda name: hunt(name, work / name), args.names)
        for name, summary in zip(args.names, summaries, strict=True):
            print(f"== {name}\n{summary}", flush=True)


if __name__ == "__main__":
    main()
