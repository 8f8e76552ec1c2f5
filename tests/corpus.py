"""Download the public test files that `corpus.tsv` lists: `python -m tests.corpus`."""

import argparse
import csv
import hashlib
import io
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from endian import EndianError
from endian.qemu.fetch import Fetcher
from tests.support import CORPUS

MANIFEST = Path(__file__).with_suffix(".tsv")
GITHUB = "https://raw.githubusercontent.com"


def entries(manifest=MANIFEST):
    with manifest.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def lacking(listed, folder):
    """Those of `listed` that `folder` does not hold, byte for byte."""

    def digest(path):
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None

    return [entry for entry in listed if digest(folder / entry["file"]) != entry["sha256"]]


def download(listed, folder, server=GITHUB):
    """Fetch what is lacking, and return how many files that was."""
    # A new folder gets its name last, so that tests never take half a corpus for the whole.
    target = folder if folder.exists() else folder.with_name(f"{folder.name}.partial")
    wanted = lacking(listed, target)

    def fetch(entry):
        place = quote("{repository}/{commit}/{path}".format(**entry))
        fetcher.save(f"{server.rstrip('/')}/{place}", data := io.BytesIO(), entry["sha256"])
        (target / entry["file"]).parent.mkdir(parents=True, exist_ok=True)
        (target / entry["file"]).write_bytes(data.getvalue())

    fetcher = Fetcher()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fetch, wanted))
    if target != folder:
        target.rename(folder)
    return len(wanted)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m tests.corpus", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=CORPUS, help=f"(default {CORPUS})")
    parser.add_argument("--server", default=GITHUB, help="serves REPOSITORY/COMMIT/PATH")
    parser.add_argument("--manifest", type=Path, default=MANIFEST)
    args = parser.parse_args(arguments)
    try:
        listed = entries(args.manifest)
        count = download(listed, args.folder, args.server)
    except (EndianError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"{args.folder} holds all {len(listed):,} files; {count:,} were downloaded")


if __name__ == "__main__":
    main()
