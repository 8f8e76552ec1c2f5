"""Makes plans, and caches them so that the network is used only when the needs change."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from endian.core.errors import HostError
from endian.progress import if_slow, step
from endian.qemu.cache import digest
from endian.qemu.debian.index import Package
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.needs import Needs
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.failures import BuildError, UnavailableError
from endian.qemu.environment.records import read_record, write_record
from endian.qemu.environment.resolve.debian import Debian
from endian.qemu.environment.resolve.plan import PackagePlan, Pick
from endian.qemu.environment.resolve.sources import Sources
from endian.qemu.environment.userbase.store import Store
from endian.settings import Settings

T = TypeVar("T")
# Raise this when the same needs would give another plan.
_RULES = 4


class Planner:
    """Makes the plans for one target, whose base image is `image_id`."""

    def __init__(
        self, settings: Settings, target: Target, image_id: str, host: HostPackages, store: Store
    ) -> None:
        self.settings = settings
        self.target = target
        self.image_id = image_id
        self.host = host
        self.store = store

    @cached_property
    def sources(self) -> Sources:
        from endian.qemu.debian.archive import package_downloader, package_index
        from endian.qemu.images.build import with_packages
        from endian.qemu.images.packages import PackageStore

        def files(package: Package) -> dict[str, Path]:
            store = PackageStore(self.settings, package_downloader(self.settings))
            unpack = partial(store.unpacked, package, advance=lambda size: None)
            with if_slow(f"fetching Debian's {package.name}"):
                found = with_packages(self.settings, unpack)
            return {path: found.folder / name for path, name in found.contents.files.items()}

        index = package_index(self.settings, self.target.architecture)
        debian = Debian(index, files, self.target.python if self.settings.python else None)
        return Sources(self.target, self.host, debian, self.store)

    def carry_out(
        self, needs: Needs, realise: Callable[[PackagePlan], T], fixed: Mapping[str, Pick] = {}
    ) -> T:
        """Call `realise` with a plan for `needs`, and with another each time a build fails."""
        path = self.store.folder / "plans" / f"{self._key(needs, fixed)}.json"
        circumstances = [self.settings.backend, dict(self.settings.env), self.settings.lock]
        record = read_record(path)
        # What was left out is tried again once the user has changed how it would be built.
        if record and (not record["plan"]["left_out"] or record["tried"] == digest(circumstances)):
            try:
                return realise(PackagePlan.from_json(record["plan"]))
            except BuildError as failure:
                self.sources.unbuildable[failure.name] = failure
            except HostError:
                pass  # A file that the plan names has gone; a new plan finds it, or says so.
        failed = self.sources.unbuildable
        while True:
            try:
                plan = self._resolve(needs, fixed)
                result = realise(plan)
                break
            except BuildError as failure:
                if failure.name in failed:
                    raise
                failed[failure.name] = failure
            except UnavailableError as error:
                advice = failed[error.name].advice if error.name in failed else ""
                raise UnavailableError(error.name, error.problem, advice) from None
        if not plan.provisional:
            write_record(path, plan=plan.to_json(), tried=digest(circumstances))
        return result

    def for_twin(self, plan: PackagePlan) -> PackagePlan:
        """Return a plan with the same versions for this target, from the same sources if it can."""
        path = self.store.folder / "plans" / f"{digest(plan.to_json(), self.image_id, _RULES)}.json"
        if record := read_record(path):
            return PackagePlan.from_json(record["plan"])
        picks = {name: self._twin(pick, name in plan.unused) for name, pick in plan.picks.items()}
        twin = replace(plan, picks={name: pick for name, pick in picks.items() if pick})
        write_record(path, plan=twin.to_json())
        return twin

    def _twin(self, pick: Pick, unused: bool) -> Pick | None:
        if pick.link is None or pick.link.is_pure:
            return pick
        release = self.sources.exactly(pick.name, pick.version)
        if release and (wheel := release.wheel_for(self.target)):
            return replace(pick, source="wheel", link=wheel)
        if unused:
            return None
        if release and release.source:
            return replace(pick, source="source", link=release.source)
        raise HostError(f"the index has no {pick.name} {pick.version} for {self.target.machine}")

    def _resolve(self, needs: Needs, fixed: Mapping[str, Pick]) -> PackagePlan:
        from endian.qemu.environment.resolve.resolver import resolve

        what = "Python packages" if self.host.packages else "build tools"
        with step(f"choosing {what}", subject=self.sources.subject):
            plan = resolve(needs, self.sources, fixed)
        plan.provisional = not plan.left_out.keys().isdisjoint(self.store.index.failures)
        return plan

    def _key(self, needs: Needs, fixed: Mapping[str, Pick]) -> str:
        lists = [needs.required, needs.optional, needs.inferred, needs.spare, needs.constraints]
        return digest(
            _RULES,
            self.image_id,
            self.store.index.fingerprint,
            [list(map(str, requirements)) for requirements in lists],
            needs.overrides,
            [sorted(names) for names in (needs.omit, needs.chosen, needs.others)],
            needs.installed,
            needs.locked,
            dict(fixed),
            {name: [p.version, *map(str, p.requires)] for name, p in needs.local.items()},
            sorted(package.stamp for package in self.host.packages.values()),
        )
