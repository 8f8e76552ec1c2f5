"""Selecting a version and a source for every package that some requirements lead to.

Each package first gets its quickest source. On a host that can run the tests, those choices
usually agree with each other. Where they conflict, uv's resolver decides.
"""

import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from endian.qemu.environment.discovery.needs import Needs
from endian.qemu.environment.discovery.origins import Origin
from endian.qemu.environment.discovery.requirements import parse, version_of
from endian.qemu.environment.failures import UnavailableError
from endian.qemu.environment.pypi.command import UvError
from endian.qemu.environment.resolve.plan import Pick
from endian.qemu.environment.resolve.sources import Effort, Sources

PARALLEL_LOOKUPS = 8


class PackageSelection:
    """One attempt to meet some requirements. `fixed` picks are used whatever is asked of them."""

    def __init__(
        self, needs: Needs, sources: Sources, fixed: Mapping[str, Pick], debian_first: set[str]
    ) -> None:
        self._needs, self._sources, self._debian_first = needs, sources, debian_first
        local = {name: Pick(name, p.version or "0", "local") for name, p in needs.local.items()}
        self._fixed = {**fixed, **local}
        self._candidates: dict[str, list[Pick]] = {}
        self._requires: dict[Pick, dict[str, list[Requirement]]] = {}
        """For each candidate, the requirements of each of its extras that was asked for."""
        self._wanted: dict[str, SpecifierSet] = {}
        self._conflict: UnavailableError | None = None

    def solve(self, roots: Sequence[tuple[Requirement, Effort]]) -> dict[str, Pick]:
        """Return picks that meet `roots`, or raise `UnavailableError`."""
        for effort in reversed(Effort):
            self._follow(self._adjusted(each for each, most in roots if most == effort), effort)
        if self._conflict is None:
            return {name: picks[0] for name, picks in self._candidates.items()}
        requirements = self._adjusted(requirement for requirement, _ in roots)
        # The indexes add other versions, which are worth having only if these cannot agree.
        for origin in (Origin(), None):
            with suppress(UvError):
                return self._resolve_with_uv(requirements, origin)
        raise self._conflict

    def _follow(self, requirements: list[Requirement], effort: Effort) -> None:
        """Find candidates for `requirements` and their dependencies, one level at a time."""
        level: list[tuple[Requirement, Pick | None]] = [(each, None) for each in requirements]
        while level:
            for requirement, _ in level:
                known = self._wanted.get(requirement.name, SpecifierSet())
                self._wanted[requirement.name] = known & requirement.specifier
            self._look_up({each.name for each, _ in level} - self._candidates.keys(), effort)
            current, level = level, []
            for requirement, parent in current:
                pick = self._candidate(requirement, parent, effort)
                requires = self._requires.setdefault(pick, {})
                for extra in sorted({"", *requirement.extras} - requires.keys()):
                    found = self._sources.requires(pick, self._needs, extra)
                    requires[extra] = self._adjusted(found)
                    level += [(each, pick) for each in requires[extra]]

    def _look_up(self, names: set[str], effort: Effort) -> None:
        """Ask the indexes about several packages at once. The answers are cached."""

        def fetch(name: str) -> None:
            if pick := self._first(name, self._wanted[name], effort):
                self._sources.requires(pick, self._needs, "")

        with ThreadPoolExecutor(PARALLEL_LOOKUPS) as pool:
            list(pool.map(fetch, sorted(names)))

    def _candidate(self, requirement: Requirement, parent: Pick | None, effort: Effort) -> Pick:
        name, wanted = requirement.name, self._wanted[requirement.name]
        known = self._candidates.setdefault(name, [])
        if known and (name in self._fixed or _meets(known[0], requirement.specifier)):
            return known[0]
        pick = self._first(name, wanted, effort)
        if known or pick is None:
            by = f", which {parent.name} {parent.version} needs," if parent else ""
            pick = pick or self._first(name, requirement.specifier, effort)
            problem = f"{name}{requirement.specifier}{by} conflicts with the other requirements"
            if pick is None:
                facts = self._sources.explain(name, requirement.specifier, self._needs, effort)
                there = f"is not available for {self._sources.target.machine}"
                problem = f"{name}{requirement.specifier}{by} {there}: {facts}"
                # Another version of the parent may accept a version that is available.
                pick = self._first(name, self._limits(name), effort) if parent else None
            if pick is None:
                raise UnavailableError(name, problem)
            self._conflict = self._conflict or UnavailableError(name, problem)
        if pick not in known:
            known.append(pick)
        return pick

    def _first(self, name: str, wanted: SpecifierSet, effort: Effort) -> Pick | None:
        if name in self._fixed:
            return self._fixed[name]
        picks = self._picks(name, wanted, effort)
        first = next(picks, None)
        if first is None or first.source != "source" or self._can_be_met(first, effort):
            return first
        # An older release that accepts Debian's NumPy, say, is better than a long build of NumPy.
        return next((pick for pick in picks if self._can_be_met(pick, effort)), first)

    def _picks(self, name: str, wanted: SpecifierSet, effort: Effort) -> Iterator[Pick]:
        debian_first = name in self._debian_first
        return self._sources.picks(name, wanted, self._needs, effort, debian_first=debian_first)

    def _can_be_met(self, pick: Pick, effort: Effort) -> bool:
        """Whether each of the pick's own requirements is available with that effort."""
        requirements = self._adjusted(self._sources.requires(pick, self._needs, ""))
        return all(
            each.name in self._fixed or any(self._picks(each.name, each.specifier, effort))
            for each in requirements
        )

    def _limits(self, name: str) -> SpecifierSet:
        """Return the bounds that hold whichever package asks for `name`."""
        needs, limits = self._needs, SpecifierSet()
        if name in needs.overrides:
            return needs.overrides[name].specifier
        for constraint in needs.constraints:
            if constraint.name == name and self._sources.target.applies(constraint):
                limits &= constraint.specifier
        return limits

    def _adjusted(self, requirements: Iterable[Requirement]) -> list[Requirement]:
        """Apply the omissions, overrides and constraints. Markers were evaluated earlier."""
        adjusted = []
        for requirement in requirements:
            name, specifier = requirement.name, self._limits(requirement.name)
            if name in self._fixed:
                specifier = SpecifierSet()
            elif name not in self._needs.overrides:
                specifier &= requirement.specifier
            if name not in self._needs.omit:
                adjusted.append(parse(f"{name}[{','.join(requirement.extras)}]{specifier}"))
        return adjusted

    def _resolve_with_uv(
        self, requirements: list[Requirement], origin: Origin | None
    ) -> dict[str, Pick]:
        """Have uv choose among stubs of the candidates and, without an `origin`, index wheels."""
        index, needs = self._sources.index, self._needs
        with tempfile.TemporaryDirectory(dir=index.uv.folder) as temporary:
            folder, stubs = Path(temporary), {}
            for pick, by_extra in self._requires.items():
                requires = [each for listed in by_extra.values() for each in listed]
                stubs[pick.name] = _write_stub(folder, pick.name, pick.version, requires)
            overrides = [f"{n}{r.specifier}" for n, r in needs.overrides.items()]
            constraints = [f"{each.name}{self._limits(each.name)}" for each in needs.constraints]
            # A stub that is named by its URL keeps uv from looking the name up on an index.
            for name in {*self._fixed, *index.origins, *self._sources.host.packages}:
                if name in self._fixed or (origin is None and index.is_confined(name)):
                    stub = stubs.get(name) or _write_stub(folder, name, "0", python=">=99")
                    lines = overrides if name in self._fixed else constraints
                    lines.append(f"{name} @ {stub.as_uri()}")
            preferred = [f"{name}=={picks[0].version}" for name, picks in self._candidates.items()]
            command = ["compile", "-", "--only-binary=:all:", "--format=requirements.txt"]
            command += self._sources.target.for_uv
            files = {"overrides": overrides, "constraints": constraints, "excludes": needs.omit}
            for option, content in {**files, "output-file": preferred}.items():
                (folder / f"{option}.txt").write_text("\n".join(content), encoding="utf-8")
                command.append(f"--{option}={folder}/{option}.txt")
            text, links = "\n".join(map(str, requirements)), index.uv.settings.find_links
            output = index.uv.pip(
                command, text, origin=origin, find_links=[folder.as_uri(), *links]
            )
        picks = {}
        for name, version in re.findall(r"(?m)^([\w.-]+)(?:\[.*\])?(?:==(\S+)| @ )", output):
            exact = SpecifierSet(f"=={version}" if version else "")
            known = [pick for pick in self._candidates.get(name, ()) if _meets(pick, exact)]
            found = known[-1] if known else self._first(name, exact, Effort.NO_COMPILER)
            if found is None:
                raise UnavailableError(name, f"{name} {version} has no usable wheel")
            picks[name] = found
        return picks


def _write_stub(
    folder: Path, name: str, version: str, requires: Iterable[Requirement] = (), python: str = ">=3"
) -> Path:
    """Write a wheel that holds only metadata, to show uv a package that comes from no index.

    Its build number makes it win over an index's pure wheel.
    """
    stem = f"{name.replace('-', '_')}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Python: {python}", *(f"Requires-Dist: {each}" for each in requires)]
    path = folder / f"{stem}-9999-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields) + "\n")
    return path


def _meets(pick: Pick, specifier: SpecifierSet) -> bool:
    return specifier.contains(version_of(pick.version), prereleases=True)
