"""Choosing a version and a source for every package, with resolvelib."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import resolvelib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from endian.qemu.environment.failures import UnavailableError
from endian.qemu.environment.resolve.plan import PackagePlan, Pick
from endian.qemu.environment.resolve.sources import Sources
from endian.qemu.environment.survey.needs import Needs
from endian.qemu.environment.survey.requirements import parse, version_of

_ROUNDS = 2000


@dataclass(frozen=True)
class _Want:
    """A requirement of a package, or of one of its extras."""

    name: str
    extra: str
    specifier: SpecifierSet


@dataclass(frozen=True)
class _Candidate:
    pick: Pick
    extra: str


def resolve(needs: Needs, sources: Sources, fixed: Mapping[str, Pick] = {}) -> PackagePlan:
    """The quickest plan that meets the required needs, and as many others as can be met.

    The `fixed` picks are used whatever version is asked for.
    """
    provider = _Provider(needs, sources, fixed)
    plan = _plan(provider, needs)
    # A compiled package that Debian's picks bring along costs nothing more, and is the one that
    # they were built against. If Debian ships only its pure fallback, a wheel is far quicker.
    present = sources.debian.closure(plan.debian_packages)
    roots = [parse(pick.name) for pick in plan.named("debian")]
    along = {package.name for package in sources.host.closure(roots) if package.compiled}
    upgrades = []
    for name in sorted(along | {pick.name for pick in plan.named("wheel", "source")}):
        for build in (b for b in sources.debian_builds(name) if b.package in present):
            if build.compiled:
                provider.debian_first.add(name)
            elif name not in plan.picks:
                upgrades.append(parse(name))
    if not upgrades and not provider.debian_first:
        return plan
    return _plan(provider, needs, upgrades)


def _plan(provider: "_Provider", needs: Needs, upgrades: Sequence[Requirement] = ()) -> PackagePlan:
    plan = PackagePlan()
    inferred = [*needs.inferred, *upgrades]
    provider.may_compile = set() if needs.spare else None
    with suppress(UnavailableError):
        everything = [*needs.required, *needs.optional, *inferred, *needs.spare]
        plan.picks = provider.solve(everything, long_builds=False)
        return plan
    met = list(needs.required)
    provider.may_compile = None
    plan.picks = provider.solve(met, long_builds=True)

    def add(group: Sequence[Requirement], asked: bool) -> None:
        """Usually one or two cannot be had, so halving finds them in few solves."""
        try:
            plan.picks = provider.solve([*met, *group], long_builds=asked and len(group) == 1)
            met.extend(group)
        except UnavailableError as error:
            if half := len(group) // 2:
                add(group[:half], asked)
                add(group[half:], asked)
            else:
                plan.left_out.setdefault(group[0].name, error.problem)

    for requirements in filter(None, (needs.optional, inferred, needs.spare)):
        provider.may_compile = set(plan.picks) if requirements is needs.spare else None
        add(list(requirements), requirements is needs.optional)
    plan.left_out = {name: why for name, why in plan.left_out.items() if name not in plan.picks}
    return plan


class _Provider(resolvelib.AbstractProvider):  # type: ignore[type-arg]
    def __init__(self, needs: Needs, sources: Sources, fixed: Mapping[str, Pick]) -> None:
        self.needs = needs
        self.sources = sources
        self.fixed = fixed
        self.debian_first: set[str] = set()
        self.may_compile: set[str] | None = None
        """The packages that may be compiled although the host lacks them; None for all."""
        self._long_builds: set[str] | None = set()
        """The packages that may take a long build; None for all."""
        self._requires = cache(lambda found: sources.requires(found.pick, needs, found.extra))

    def solve(self, requirements: Iterable[Requirement], *, long_builds: bool) -> dict[str, Pick]:
        """Picks for `requirements`. A long build is the last resort."""
        wants = list(self._wants(requirements))
        allowed = self._long_builds
        try:
            return self._solve(wants)
        except UnavailableError:
            if not long_builds:
                raise
        try:
            self._long_builds = None
            picks = self._solve(wants)
            allowed = {name for name, pick in picks.items() if pick.long_build}
            return picks
        finally:
            self._long_builds = allowed

    def _solve(self, wants: list[_Want]) -> dict[str, Pick]:
        try:
            result = resolvelib.Resolver(self, resolvelib.BaseReporter()).resolve(wants, _ROUNDS)
        except resolvelib.ResolutionImpossible as error:
            raise self._explain(error.causes) from None
        except resolvelib.ResolutionTooDeep:
            raise UnavailableError(wants[-1].name, "no versions were found that fit") from None
        return {found.pick.name: found.pick for found in result.mapping.values()}

    def _explain(self, causes: Iterable[Any]) -> UnavailableError:
        causes = list(causes)
        name = causes[0].requirement.name
        causes = [cause for cause in causes if cause.requirement.name == name]
        wanted = self._specifier(name, [cause.requirement for cause in causes])
        parents = {f"{c.parent.pick.name} {c.parent.pick.version}": 0 for c in causes if c.parent}
        by = f", which {' and '.join(list(parents)[:3])} needs," if parents else ""
        facts = self.sources.explain(name, wanted, self.needs, compile=self._compiles(name))
        machine = self.sources.target.machine
        return UnavailableError(name, f"{name}{wanted}{by} cannot be had for {machine}: {facts}")

    def _wants(self, requirements: Iterable[Requirement]) -> Iterator[_Want]:
        for requirement in requirements:
            if requirement.name not in self.needs.omit:
                specifier = self.needs.overrides.get(requirement.name, requirement).specifier
                for extra in ("", *sorted(requirement.extras)):
                    yield _Want(requirement.name, extra, specifier)

    def _specifier(self, name: str, wants: Iterable[_Want]) -> SpecifierSet:
        specifier = SpecifierSet()
        for want in wants:
            specifier &= want.specifier
        for constraint in self.needs.constraints if name not in self.needs.overrides else ():
            if constraint.name == name and self.sources.target.applies(constraint):
                specifier &= constraint.specifier
        return specifier

    def _compiles(self, name: str) -> bool:
        allowed = self.may_compile
        return allowed is None or name in allowed or name in self.sources.host.packages

    def identify(self, requirement_or_candidate: _Want | _Candidate) -> tuple[str, str]:
        item = requirement_or_candidate
        return item.name if isinstance(item, _Want) else item.pick.name, item.extra

    def get_preference(
        self, identifier: tuple[str, str], *_: Any, backtrack_causes: Sequence[Any] = (), **__: Any
    ) -> Any:
        # What just failed is tried again at once. Left for last, it would fail again after each
        # combination of the others' versions.
        failed = any(c.parent and self.identify(c.parent) == identifier for c in backtrack_causes)
        # Pure packages are settled first, so that they keep the host's versions.
        here = self.sources.host.packages.get(identifier[0])
        local = identifier[0] in self.needs.local
        return not failed, not local, not here or here.compiled, identifier

    def find_matches(
        self,
        identifier: tuple[str, str],
        requirements: Mapping[Any, Iterator[_Want]],
        incompatibilities: Mapping[Any, Iterator[_Candidate]],
    ) -> Callable[[], Iterator[_Candidate]]:
        name, extra = identifier
        wants = [*requirements[identifier], *requirements.get((name, ""), ())]
        refused = set(incompatibilities[identifier])

        def matches() -> Iterator[_Candidate]:
            for pick in self._picks(name, wants):
                too_long = self._long_builds is not None and name not in self._long_builds
                if _Candidate(pick, extra) not in refused and not (pick.long_build and too_long):
                    yield _Candidate(pick, extra)

        return matches

    def _picks(self, name: str, wants: list[_Want]) -> Iterable[Pick]:
        if name in self.needs.local:
            return [Pick(name, self.needs.local[name].version or "0", "local")]
        if name in self.fixed:
            return [self.fixed[name]]
        return self.sources.picks(
            name,
            self._specifier(name, wants),
            self.needs,
            debian_first=name in self.debian_first,
            compile=self._compiles(name),
        )

    def is_satisfied_by(self, requirement: _Want, candidate: _Candidate) -> bool:
        pick = candidate.pick
        if pick.source == "local" or pick.name in self.fixed:
            return True
        return requirement.specifier.contains(version_of(pick.version), prereleases=True)

    def get_dependencies(self, candidate: _Candidate) -> list[_Want]:
        pick, extra = candidate.pick, candidate.extra
        wants = list(self._wants(self._requires(candidate)))
        if extra:
            wants.append(_Want(pick.name, "", SpecifierSet(f"=={version_of(pick.version)}")))
        return wants
