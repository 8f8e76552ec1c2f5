"""Chooses the Debian packages that a build or a test run needs, and remembers them."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from endian import progress
from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.debian.archive import package_index
from endian.qemu.debian.catalogue import SuiteCatalogue
from endian.qemu.debian.index import DebianIndex, LockedIndex
from endian.qemu.debian.resolve import closure
from endian.qemu.debian.suites import BASE_PACKAGES, CROSS_COMPILER, host_architecture
from endian.qemu.environment.discovery.wants import C_COMPILER, SystemNeed
from endian.qemu.environment.records import read_record, write_record
from endian.qemu.environment.resolve.holders import PackageFinder
from endian.settings import Settings

# The most that is downloaded unasked, in bytes: for one need, and for all of one step's guesses.
LARGEST_NEED = 300_000_000
LARGEST_GUESSES = 60_000_000
# These programs describe the target's libraries, so they are the target's.
_FOR_THE_TARGET = re.compile(r".*-dev|pkgconf")


class Additions:
    """The Debian packages that are added for the project in `root`.

    A `build` gets programs for the host's CPU. Tests get the target's, except for the compiler.
    """

    def __init__(self, settings: Settings, architecture: str, root: Path, *, build: bool) -> None:
        self.libraries: list[str] = []
        """Packages for the target's CPU."""
        self.programs: list[str] = []
        """Packages for the host's CPU."""
        self.lacking: dict[SystemNeed, str] = {}
        """For each want that was not met, a sentence that says why."""
        self.withheld: set[SystemNeed] = set()
        """The unmet wants that a package would meet, but which is too large or not in the lock."""
        self.catalogue = SuiteCatalogue(settings)
        self._settings, self._architecture, self._build = settings, architecture, build
        name = cache.digest(settings.image, root, build)
        self._path = cache.store(settings) / "python" / "system" / f"{name}.json"
        # For each want: its package, and whether that is for the host's CPU.
        self._known: dict[str, tuple[str, bool]] = (read_record(self._path) or {}).get("met", {})
        self._met: dict[str, tuple[str, bool]] = {}
        self._locked_out: dict[str, tuple[str, bool]] = {}
        self._tried: set[tuple[SystemNeed, bool]] = set()

    @cached_property
    def index(self) -> DebianIndex:
        return package_index(self._settings, self._architecture)

    @property
    def settled(self) -> bool:
        """Whether the choice is final. A new lock or a reachable mirror might add more."""
        return not (self._locked_out or self.catalogue.unreachable)

    def recall(self) -> None:
        """Add the packages that earlier runs needed, if they are still available."""
        for package, native in self._known.values():
            if self._cost(package, native) is not None:
                self._take(package, native)

    def add(self, wants: Iterable[SystemNeed], why: str, present: Iterable[str] = ()) -> bool:
        """Add packages for `wants`, and return whether any is new. `why` has `{}` for the wants."""
        added: dict[str, list[str]] = {}
        size, spare, present = 0, LARGEST_GUESSES, set(present)
        for want in wants:
            if (want, want.guess) in self._tried:
                continue
            self._tried.add((want, want.guess))
            key = f"{want.kind}:{want.name}"
            known = self._known.get(key)
            if known and self._cost(*known) is None:
                known = None
            package, native = known or self._choose(want, present) or ("", False)
            if not package or package in present:
                continue
            cost, guess = self._cost(package, native), want.guess and package != CROSS_COMPILER
            if cost is None:
                self._refuse(want, key, package, native)
            elif not known and cost > (spare if guess else LARGEST_NEED):
                self.withheld.add(want)
                self.lacking[want] = (
                    f"{want} is in {package}, which takes {cost / 1e6:.0f} MB; "
                    f'to have it, add "{package}" to debian-packages in [tool.endian]'
                )
            else:
                self.lacking.pop(want, None)
                self.withheld.discard(want)
                self._met[key] = package, native
                if self._take(package, native):
                    added.setdefault(package, [])
                    size += cost
                    if guess:
                        spare -= cost
                if package in added and all(package != old for old, _ in self._known.values()):
                    added[package].append(str(want))
        if new := {package: names for package, names in added.items() if names}:
            wanted = ", ".join(name for names in new.values() for name in names)
            progress.note(f"adding {', '.join(new)} ({size / 1e6:.1f} MB): {why.format(wanted)}")
        return bool(added)

    def remember(self, *, proven: bool = True) -> None:
        """Save the packages for later runs. Those that a lock lacks are saved even if unproven."""
        met = self._known | self._locked_out
        if proven or self._locked_out:
            met |= self._met
        if met != self._known:
            write_record(self._path, met=met)

    def _choose(self, want: SystemNeed, present: set[str]) -> tuple[str, bool] | None:
        """Choose among the packages that meet `want`: one that is present, or the smallest."""
        if want.kind == "program" and C_COMPILER.fullmatch(want.name):
            return CROSS_COMPILER, True
        ranks = {}
        for name in PackageFinder(self.index, self.catalogue).of(want):
            native = self._build and want.kind == "program" and not _FOR_THE_TARGET.fullmatch(name)
            cost = 0 if name in present else self._cost(name, native)
            ranks[name, native] = (cost is None, cost or 0, len(name), name)
        if ranks:
            return min(ranks, key=lambda choice: ranks[choice])
        why = f"no package of Debian {self._settings.image} for s390x has {want}"
        if self.catalogue.troubles:
            why = (
                f"{want} cannot be looked up ({self.catalogue.troubles[0]}); "
                "add its package to debian-packages in [tool.endian]"
            )
        self.lacking[want] = why
        return None

    def _refuse(self, want: SystemNeed, key: str, package: str, native: bool) -> None:
        self.withheld.add(want)
        if isinstance(self.index, LockedIndex):
            self._locked_out[key] = package, native
            self.lacking[want] = (
                f"{want} is in {package}, which {self.index.origin} lacks; "
                "run `endian image lock` to add it"
            )
        else:
            self.lacking[want] = f"{want} is in {package}, which {self.index.origin} cannot install"

    def _take(self, package: str, native: bool) -> bool:
        taken = self.programs if native else self.libraries
        if package in taken:
            return False
        taken.append(package)
        return True

    def _cost(self, package: str, native: bool) -> int | None:
        """Return the bytes that a package adds to an image, or None if it is not available."""
        index = package_index(self._settings, host_architecture()) if native else self.index
        usual = [*BASE_PACKAGES, *self._settings.debian_packages]
        if self._build:
            usual.append("libpython3-dev")
        had = self.programs if native else [n for n in usual if n in index] + self.libraries
        try:
            before = set(closure(index, had))
            return sum(each.size for each in set(closure(index, [*had, package])) - before)
        except HostError:
            return None
