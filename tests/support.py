"""Helpers that several test folders share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT / "examples" / "models"
CORPUS = ROOT.parent / "shared" / "corpus"


def corpus():
    """The public test files. They live outside the project; CI must have them."""
    if not CORPUS.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no corpus at {CORPUS}: run python -m tests.corpus")
    return CORPUS


def save(path, proto):
    path.write_bytes(proto.SerializeToString())
    return path
