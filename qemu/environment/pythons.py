"""Choosing the guest's Python version when the setting `python` leaves it open."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from endian.core.errors import HostError
from endian.qemu.cache import digest
from endian.qemu.debian.archive import package_index
from endian.qemu.environment.resolve.plan import PackagePlan
from endian.qemu.images.recipe import python_version
from endian.qemu.images.request import request_for
from endian.settings import Settings

_DECIDE_SUPPORT = ("pyproject.toml", "setup.py", "Cargo.toml", "Cargo.lock")


def ranked_versions(offered: list[str], default: str, host: str, required: str) -> list[str]:
    """Order the suite's versions: the host's, the default one, and then the nearest to that.

    Versions outside the project's `requires-python` are left out, unless that leaves none.
    """

    def distance(one: str, other: str) -> int:
        return abs(int(one.split(".")[1]) - int(other.split(".")[1]))

    ranked = sorted(offered, key=lambda v: (v != host, distance(v, default), distance(v, host)))
    with suppress(InvalidSpecifier):
        accepts = SpecifierSet(required).contains
        return [v for v in ranked if accepts(f"{v}.0") or accepts(f"{v}.99")] or [default]
    return ranked


def python_choices(
    settings: Settings, host: str, required: str, plan_for: Callable[[Settings], PackagePlan]
) -> Iterator[tuple[str, Settings]]:
    """Yield each version to try, with the settings that select it."""
    default, index = python_version(settings, request_for(settings)), package_index(settings)
    newest = int(default.split(".")[1]) + 2
    offered = [f"3.{minor}" for minor in range(9, newest + 1) if f"python3.{minor}" in index]
    versions = ranked_versions(offered, default, host, required)

    def selecting(version: str) -> Settings:
        return replace(settings, python=None if version == default else version)

    def drawbacks(version: str) -> float:
        try:
            plan = plan_for(selecting(version))
        except HostError:
            return float("inf")
        long_builds = sum(pick.long_build for pick in plan.picks.values())
        return long_builds + len(plan.left_out)

    # Debian builds many of its packages only for the default version.
    competes = versions[0] == host != default and default in versions
    if competes and (cost := drawbacks(host)) and cost > drawbacks(default):
        versions.append(versions.pop(0))
    return ((version, selecting(version)) for version in versions)


def support_digest(root: Path, settings: Settings) -> str:
    """Return a digest that changes when a build may have come to accept other versions."""
    paths = [root / name for name in _DECIDE_SUPPORT]
    contents = [path.read_bytes() for path in paths if path.is_file()]
    return digest(contents, settings.python_packages)
