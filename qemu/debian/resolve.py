"""The dependency closure of some packages.

A suite is built to be installable, so taking the first alternative that exists is enough.
Conflicts are ignored: nothing is configured, and of two files with one path the first is kept.
"""

import operator
import re
from collections import deque
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from endian.core.errors import HostError, MalformedError, needs_extra
from endian.qemu.debian.index import DebianIndex, Package
from endian.qemu.debian.suites import SCRIPT_ONLY

with needs_extra("qemu"):
    from debian.debian_support import Version


_COMPARISONS = {
    "<<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">=": operator.ge,
    ">>": operator.gt,
}
# Debian Policy 7.1, for binary packages: name[:architecture] [(comparison version)].
_RELATION = re.compile(
    r"([a-z0-9][a-z0-9+.-]*)(?::[a-z0-9-]+)?\s*(?:\(\s*(<<|<=|=|>=|>>)\s*([\w.+:~-]+)\s*\))?",
    re.ASCII,
)


class Relation(NamedTuple):
    name: str
    comparison: str | None = None
    version: str | None = None

    def met_by(self, package: Package) -> bool:
        offers = {**package.provided, package.name: package.version}
        if self.name not in offers:
            return False
        if self.comparison is None:
            return True
        offered = offers[self.name]
        try:
            compare = _COMPARISONS[self.comparison]
            return offered is not None and bool(compare(Version(offered), Version(self.version)))
        except ValueError as error:
            raise MalformedError(f"{package.name}: {error}") from None

    def __str__(self) -> str:
        return f"{self.name} ({self.comparison} {self.version})" if self.comparison else self.name


def parse_depends(text: str) -> list[list[Relation]]:
    """Parse a Depends field into a list of alternatives for each dependency."""
    groups = []
    for group in filter(str.strip, text.split(",")):
        matches = [_RELATION.fullmatch(choice.strip()) for choice in group.split("|")]
        if not all(matches):
            raise MalformedError(f"{group.strip()[:80]!r} is not a Debian dependency")
        groups.append([Relation(*match.groups()) for match in matches if match])
    return groups


def closure(
    index: DebianIndex, names: Iterable[str], skip: Set[str] = SCRIPT_ONLY
) -> list[Package]:
    """Return the named packages and their dependencies, except those on `skip`, sorted by name."""
    chosen: dict[str, Package] = {}
    offered: dict[str, list[Package]] = {}
    plain: deque[tuple[Package | None, list[Relation]]] = deque()
    plain.extend((None, [Relation(name)]) for name in sorted(names))
    # Dependencies with alternatives come last, as a package that is needed anyway may meet them.
    choices: deque[tuple[Package | None, list[Relation]]] = deque()
    while plain or choices:
        needer, group = (plain or choices).popleft()
        if needer is None and group[0].name in index:
            if group[0].name in chosen:
                continue
        elif any(r.met_by(package) for r in group for package in offered.get(r.name, ())):
            continue
        package = next((p for p in _candidates(index, group) if p.name not in chosen), None)
        if package is None:
            raise _unmet(index, needer, group)
        chosen[package.name] = package
        for name in (package.name, *package.provided):
            offered.setdefault(name, []).append(package)
        for needed in parse_depends(package.depends):
            if not any(relation.name in skip for relation in needed):
                settled = len(needed) == 1 and needed[0].name in index
                (plain if settled else choices).append((package, needed))
    return [chosen[name] for name in sorted(chosen)]


def _candidates(index: DebianIndex, group: list[Relation]) -> Iterator[Package]:
    for relation in group:
        yield from filter(relation.met_by, index.versions(relation.name))
        yield from filter(relation.met_by, index.providers(relation.name))


def _unmet(index: DebianIndex, needer: Package | None, group: list[Relation]) -> HostError:
    wanted = " or ".join(map(str, group))
    why = f", which {needer.name} needs" if needer else ""
    return HostError(
        f"{index.origin} has no {index.architecture} package {wanted}{why}; "
        f"{index.remedy(group[0].name)}"
    )
