"""Why a test failed on s390x, found by running it again in the twin image.

The twin has the guest's Python and packages, built for the host's CPU.
"""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pytest

from endian.core.errors import EndianError
from endian.qemu.images.image import version_differences
from endian.qemu.pytest_runs.journal.files import Event, Journal
from endian.qemu.pytest_runs.launch import pristine
from endian.qemu.pytest_runs.launch.follow import Run
from endian.qemu.pytest_runs.launch.guest import Guest

S390X_ONLY = "s390x only"
PACKAGE_VERSIONS = "package versions"
NATIVE_TOO = "fails natively too"
UNKNOWN = "no verdict"

MEANINGS = {
    S390X_ONLY: "passes with the same package versions on this machine's CPU",
    PACKAGE_VERSIONS: "also fails with the guest's package versions on this machine's CPU",
    NATIVE_TOO: "not a matter of byte order until it passes here",
    UNKNOWN: "the twin image did not run it",
}


def outcome(reports: Iterable[Event]) -> str:
    """A test's result as one word."""
    outcomes = {report["outcome"] for report in reports}
    return next((word for word in ("failed", "skipped") if word in outcomes), "passed")


def ask_twin(
    config: pytest.Config,
    guest: Guest,
    folder: Path,
    tests: Collection[str],
    collectors: Collection[str],
) -> tuple[dict[str, str], list[str]]:
    """The verdicts that the twin could reach, and any reasons to doubt them."""
    outcomes: dict[str, str] = {}
    journal = Journal.create(
        folder / "twin",
        {
            "byte_order": "little",
            "header": ["twin"],
            "replayed": True,
            "maxfail": 0,
            "only": list(tests),
            "values": str(folder / "values"),
        },
    )
    run = Run(journal, lambda reports: outcomes.update({reports[0]["nodeid"]: outcome(reports)}))
    try:
        with pristine.restored(config):
            twin = Guest(config, twin=True)
        run.to_the_end(config, twin)
    except EndianError as error:
        return {}, [str(error)]
    if run.progress.collected is not None:
        # Collectors report only when they fail or skip.
        outcomes = dict.fromkeys(collectors, "passed") | outcomes
    names = {"passed": S390X_ONLY, "failed": PACKAGE_VERSIONS}
    found = {nodeid: names[word] for nodeid, word in outcomes.items() if word in names}
    return found, [*differences(guest, twin), *filter(None, [run.trouble()])]


def differences(guest: Guest, twin: Guest) -> Iterator[str]:
    """Where the twin is not the guest's like, so that a verdict may blame the wrong cause."""
    for name, version in guest.versions.items():
        if twin.versions.get(name) != version:
            yield f"{name} is {twin.versions.get(name, 'missing')} there, but {version} on s390x"
    for name, (version, other) in version_differences(guest.image, twin.image).items():
        yield f"Debian's {name} is {other} there, but {version} on s390x"
