"""Plans, kept on disk so that only a change of needs leads to the network."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from endian.core.errors import HostError
from endian.qemu.cache import digest
from endian.qemu.progress import step
from endian.qemu.project.failures import BuildError
from endian.qemu.project.pypi.settings import index_files, index_variables
from endian.qemu.project.records import read_record, write_record
from endian.qemu.project.resolve.debian import Debian
from endian.qemu.project.resolve.plan import PackagePlan, Pick
from endian.qemu.project.resolve.sources import Sources
from endian.qemu.project.survey.changes import state
from endian.qemu.project.survey.host_packages import HostPackages
from endian.qemu.project.survey.needs import Needs
from endian.qemu.project.survey.target import Target
from endian.qemu.project.userbase.store import Store
from endian.qemu.settings import Settings

T = TypeVar("T")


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
    def _sources(self) -> Sources:
        from endian.qemu.debian.archive import package_index

        debian = Debian(package_index(self.settings, self.target.architecture))
        return Sources(self.target, self.host, debian, self.store)

    def carry_out(self, needs: Needs, realise: Callable[[PackagePlan], T]) -> T:
        """Call `realise` with a plan for `needs`, and with another each time a build fails."""
        path = self.store.folder / "plans" / f"{self._key(needs)}.json"
        where = [index_variables(), list(map(state, index_files()))]
        circumstances = [where, self.settings.backend, dict(self.settings.env)]
        record = read_record(path)
        plan = record and PackagePlan.from_json(record["plan"])
        # What was left out is looked for again once the user has changed where to look.
        if record and plan and (not plan.left_out or record["tried"] == digest(circumstances)):
            try:
                return realise(plan)
            except BuildError as failure:
                self._sources.unbuildable[failure.name] = failure.problem
            except HostError:
                pass  # A file that the plan names has gone; a new plan finds it, or says so.
        while True:
            plan = self._resolve(needs)
            try:
                result = realise(plan)
                break
            except BuildError as failure:
                if failure.name in self._sources.unbuildable:
                    raise
                self._sources.unbuildable[failure.name] = failure.problem
        if not plan.provisional:
            write_record(path, plan=plan.to_json(), tried=digest(circumstances))
        return result

    def for_twin(self, plan: PackagePlan) -> PackagePlan:
        """`plan`'s versions on this target, from the same kind of source where there is one."""
        path = self.store.folder / "plans" / f"{digest(plan.to_json(), self.image_id)}.json"
        if record := read_record(path):
            return PackagePlan.from_json(record["plan"])
        twin = replace(plan, picks={name: self._twin(pick) for name, pick in plan.picks.items()})
        write_record(path, plan=twin.to_json())
        return twin

    def _twin(self, pick: Pick) -> Pick:
        if pick.link is None or pick.link.filename.endswith("-any.whl"):
            return pick
        if wheel := self._sources.wheel(pick.name, pick.version):
            return replace(pick, source="wheel", link=wheel)
        if source := self._sources.source(pick.name, pick.version):
            return replace(pick, source="source", link=source)
        raise HostError(f"the index has no {pick.name} {pick.version} for {self.target.machine}")

    def _resolve(self, needs: Needs) -> PackagePlan:
        from endian.qemu.project.resolve.resolver import resolve

        index = self.store.index
        here = self.host.closure(needs.everything)
        index.prefetch(p.name for p in here if p.compiled and needs.may_look_up(p))
        asked = filter(self.target.applies, needs.everything)
        index.prefetch(
            r.name
            for r in asked
            if r.name not in {*self.host.packages, *needs.local, *needs.omit, *needs.fixed}
            and not r.url
        )
        with step(f"choosing {'Python packages' if self.host.packages else 'build tools'}"):
            plan = resolve(needs, self._sources)
        plan.provisional = bool(index.failures and plan.left_out)
        return plan

    def _key(self, needs: Needs) -> str:
        lists = [needs.required, needs.optional, needs.inferred, needs.constraints]
        return digest(
            self.image_id,
            [list(map(str, requirements)) for requirements in lists],
            sorted(needs.overrides),
            sorted(needs.omit),
            repr(needs.fixed),
            {name: [p.version, *map(str, p.requires)] for name, p in needs.local.items()},
            sorted(package.stamp for package in self.host.closure(needs.everything)),
        )
