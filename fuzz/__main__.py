"""Fuzz one target with atheris: `python -m fuzz TARGET [libFuzzer options]`."""

import contextlib
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris

from fuzz import TARGETS

# Later options win, so the command line overrides these.
DEFAULTS = ["-max_total_time=300", "-timeout=5", "-rss_limit_mb=1000", "-max_len=16384"]


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: python -m fuzz {{{','.join(TARGETS)}}} [libFuzzer options]")
    with atheris.instrument_imports(include=["endian"]):
        from endian import EndianError

        target = import_module(f"fuzz.{sys.argv[1]}")
        seeds = list(target.seeds())
        for seed in seeds:  # Also loads, and so instruments, whatever is imported lazily.
            with contextlib.suppress(EndianError):
                target.check(seed)

    def try_one(data: bytes) -> None:
        with contextlib.suppress(EndianError):
            target.check(data)

    corpus = Path(tempfile.mkdtemp(prefix="endian-fuzz-"))  # libFuzzer ends the process itself.
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)
    options = [*DEFAULTS, f"-artifact_prefix={corpus}-", *sys.argv[2:]]
    atheris.Setup([sys.argv[0], *options, str(corpus)], try_one)
    atheris.Fuzz()


main()
