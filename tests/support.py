"""Helpers that several test folders share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CASES = Path(__file__).resolve().parent / "cases"


def corpus():
    """The public test files. They live outside the project; CI must have them."""
    folder = ROOT.parent / "shared" / "corpus"
    if not folder.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs the corpus at {folder}")
        pytest.skip(f"no corpus at {folder}")
    return folder


def save(path, proto):
    path.write_bytes(proto.SerializeToString())
    return path
