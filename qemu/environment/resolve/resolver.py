"""Making a plan: all of the required packages, and as many of the others as are available."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from packaging.requirements import Requirement

from endian.qemu.environment.discovery.needs import Needs
from endian.qemu.environment.discovery.requirements import any_version, parse
from endian.qemu.environment.failures import UnavailableError
from endian.qemu.environment.resolve.plan import PackagePlan, Pick
from endian.qemu.environment.resolve.selection import PARALLEL_LOOKUPS, PackageSelection
from endian.qemu.environment.resolve.sources import Effort, Sources

_Root = tuple[Requirement, Effort]
# A package that nothing is known to use is not worth a larger download than this.
_LARGEST_UNUSED_WHEEL = 10_000_000


def resolve(needs: Needs, sources: Sources, fixed: Mapping[str, Pick] = {}) -> PackagePlan:
    """Return the quickest plan for `needs`. The `fixed` picks are used whatever is asked."""
    plan = _plan(needs, sources, fixed, set(), [])
    # A compiled package that Debian's picks bring along costs nothing more, and is the one that
    # they were built against. If Debian ships only its pure fallback, a wheel is far quicker.
    present = sources.debian.closure(plan.debian_packages)
    roots = [parse(pick.name) for pick in plan.named("debian")]
    along = {package.name for package in sources.host.closure(roots) if package.compiled}
    debian_first, upgrades = set(), []
    for name in sorted(along | {pick.name for pick in plan.named("wheel", "source")}):
        for build in (b for b in sources.debian_builds(name) if b.package in present):
            if build.compiled:
                debian_first.add(name)
            elif name not in plan.picks:
                upgrades.append(parse(name))
    if upgrades or debian_first:
        plan = _plan(needs, sources, fixed, debian_first, upgrades)
    _add_the_hosts_others(plan, needs, sources)
    return plan


def _plan(
    needs: Needs,
    sources: Sources,
    fixed: Mapping[str, Pick],
    debian_first: set[str],
    upgrades: list[Requirement],
) -> PackagePlan:
    def solve(roots: Sequence[_Root]) -> dict[str, Pick]:
        return PackageSelection(needs, sources, fixed, debian_first).solve(roots)

    met = [(requirement, Effort.QUICK_BUILD) for requirement in needs.required]
    others = [(each, Effort.QUICK_BUILD) for each in (*needs.optional, *needs.inferred, *upgrades)]
    others += [(requirement, Effort.NO_COMPILER) for requirement in needs.spare]
    with suppress(UnavailableError):
        return PackagePlan(solve([*met, *others]))
    try:
        plan = PackagePlan(solve(met))
    except UnavailableError:
        met = [(requirement, Effort.LONG_BUILD) for requirement in needs.required]
        plan = PackagePlan(solve(met))

    def add(group: Sequence[_Root]) -> str:
        """Add `group` to the plan, or return the reason why that fails."""
        try:
            plan.picks = solve([*met, *group])
        except UnavailableError as error:
            return error.problem
        met.extend(group)
        return ""

    def add_most(group: Sequence[_Root]) -> None:
        """Add all of `group` that is available, bisecting to find the few that are not."""
        if not (problem := add(group)):
            return
        if half := len(group) // 2:
            add_most(group[:half])
            add_most(group[half:])
            return
        [(requirement, _)] = group
        if requirement in needs.optional:
            # A tool that the tests list is taken at any version before it takes a long build.
            loose = any_version(requirement)
            if requirement.name not in needs.chosen and not add([(loose, Effort.QUICK_BUILD)]):
                return
            problem = add([(requirement, Effort.LONG_BUILD)])
        plan.left_out.setdefault(requirement.name, problem)

    if others:
        add_most(others)
    plan.left_out = {name: why for name, why in plan.left_out.items() if name not in plan.picks}
    return plan


def _add_the_hosts_others(plan: PackagePlan, needs: Needs, sources: Sources) -> None:
    """Add what a child process may import, where a copy or a small wheel is the same package."""
    host, target = sources.host, sources.target
    present = sources.debian.closure(plan.debian_packages)

    def find(name: str) -> Pick | None:
        package = host.packages[name]
        if sources.can_copy(package):
            return Pick(name, str(package.version), "host")
        release = sources.exactly(name, package.version.public) if package.modules else None
        wheel = release.wheel_for(target) if release else None
        if wheel and (wheel.size or 0) <= _LARGEST_UNUSED_WHEEL:
            return Pick(name, package.version.public, "wheel", link=wheel)
        return None

    names = [
        name
        for name in sorted(needs.others - plan.picks.keys() - plan.left_out.keys())
        if not host.packages[name].compiled
        or present.isdisjoint(build.package for build in sources.debian_builds(name))
    ]
    needed = {package.name for package in host.closure(map(parse, plan.picks))}
    with ThreadPoolExecutor(PARALLEL_LOOKUPS) as pool:
        for name, pick in zip(names, pool.map(find, names), strict=True):
            if pick:
                plan.picks[name] = pick
                if name not in needed:
                    plan.unused.append(name)
