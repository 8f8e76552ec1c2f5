"""Fetching and building what a plan names, for one target."""

import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement

from endian.core.errors import HostError
from endian.progress import note
from endian.qemu.cache import digest, locked, publish_sealed
from endian.qemu.debian.archive import package_index
from endian.qemu.environment.crossbuild import long_builds
from endian.qemu.environment.crossbuild.backend import (
    BuildBackend,
    build_needs,
    rebuild_of,
    workspace,
)
from endian.qemu.environment.crossbuild.built import FinishedBuild
from endian.qemu.environment.crossbuild.evidence import BuildDependencies
from endian.qemu.environment.crossbuild.retries import Added, Attempt, build_with_retries
from endian.qemu.environment.crossbuild.toolchain import rebuilds, toolchain_rules
from endian.qemu.environment.discovery.compiled import host_extensions
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.host_system import host_links
from endian.qemu.environment.discovery.languages import unsupported_language
from endian.qemu.environment.discovery.metadata import ProjectMetadata, read_project
from endian.qemu.environment.discovery.needs import Needs
from endian.qemu.environment.discovery.repository import in_repository
from endian.qemu.environment.failures import BuildError, UnavailableError
from endian.qemu.environment.fallbacks import not_accepted
from endian.qemu.environment.resolve.plan import PackagePlan, Pick
from endian.qemu.environment.resolve.planner import Planner
from endian.qemu.environment.userbase.cleanup import keep_recent
from endian.qemu.environment.userbase.overlay import lay_over

_NO_COMPILER = (
    "endian cross-compiles C, C++, Cython, Fortran and Rust. Build an s390x wheel of it elsewhere, "
    'put that in a folder that PIP_FIND_LINKS names, and set python-packages = ["{0}"] in '
    '[tool.endian]; or do without it with omit = ["{0}"]'
)


class Builder:
    """Copies, downloads or builds each pick of a plan into a folder of the store."""

    def __init__(self, planner: Planner, constraints: Sequence[Requirement] = ()) -> None:
        """`constraints` limit the versions of build tools."""
        self.planner = planner
        self._constraints = list(constraints)
        self.settings = planner.settings
        self.store = planner.store
        self.target = planner.target
        # As under pip, a build gets fresh tools: the host's setuptools may predate this Python.
        nothing = HostPackages([])
        self.tools = Planner(self.settings, self.target, planner.image_id, nothing, self.store)
        self.builds: dict[str, FinishedBuild] = {}
        """The builds that were made or reused, by the project's name."""
        self._building: list[str] = []

    def packages(self, plan: PackagePlan, *, unused: bool = False) -> list[str]:
        """Return the folders of the picks that are neither Debian's nor local.

        With `unused`, these are the picks that nothing is known to use; otherwise, the rest.
        """
        host = self.planner.host.packages
        picks = {name: p for name, p in plan.picks.items() if (name in plan.unused) == unused}
        part = PackagePlan(picks)
        wheels = [pick.link for pick in part.named("wheel") if pick.link]
        with ThreadPoolExecutor(8) as pool:
            fetched = pool.map(partial(self.store.wheel, target=self.target), wheels)
            copied = (host[pick.name] for pick in part.named("host"))
            folders = [self.store.host_copy(package, shared=not unused) for package in copied]
            folders += fetched
        folders += [self._dependency(pick, plan) for pick in part.named("source")]
        return list(map(str, folders))

    def build(
        self,
        project: ProjectMetadata,
        files: list[str],
        plan: PackagePlan,
        parent: Path,
        notice: str = "",
    ) -> FinishedBuild:
        """Build a source tree under `parent`, unless a build there read what this one would.

        `notice` is printed before the first build under `parent`.
        """
        folder, name = parent / os.urandom(8).hex(), str(project.name)
        on_host = host_extensions(project, files, self.planner.host)
        expected = not_accepted(name, on_host, self.settings.accept_fallback)
        linked = host_links(name, project.root, files, self.planner.host)
        given = [dict(self.settings.env), expected, linked, in_repository(project.root)]
        given += [self._constraints, rebuilds.rules(rebuild_of(project, self.settings))]
        recipe = digest(self.planner.image_id, plan.abi, toolchain_rules(), given)

        def attempt(added: Added, staging: Path) -> Attempt:
            shutil.rmtree(staging / "site", ignore_errors=True)
            with workspace(self.settings, project, self.target) as work:
                backend = BuildBackend(project, files, work, self.planner, *added)
                if failure := self._run(backend, project, plan, staging):
                    return Attempt(backend, failure)
                overlay, shipped = lay_over(project, staging / "site", folder / "site")
                built = FinishedBuild(staging, recipe, backend.inputs(shipped), asdict(overlay))
                return Attempt(backend, built)

        def fill(staging: Path) -> None:
            evidence = BuildDependencies(project, self.planner, linked)
            build_with_retries(partial(attempt, staging=staging), evidence, expected).write()

        if language := unsupported_language(project):
            raise BuildError(name, f"it needs a {language} compiler", _NO_COMPILER.format(name))
        if name in self._building:
            raise BuildError(name, "its build needs itself")
        self._building.append(name)
        try:
            with locked(parent):
                earlier = list(filter(None, map(FinishedBuild.read, parent.glob("[0-9a-f]" * 16))))
                built = next((each for each in earlier if self._is_reusable(each, recipe)), None)
                if not earlier and (notice := notice or long_builds.of_checkout(project, files)):
                    note(notice)
                built = built or FinishedBuild.read(publish_sealed(folder, fill))
        finally:
            self._building.pop()
        if built is None:
            raise HostError(f"{folder} is damaged: delete it")
        keep_recent(built.folder, self.settings)
        self.builds[name] = built
        return built

    def _run(
        self, backend: BuildBackend, project: ProjectMetadata, plan: PackagePlan, staging: Path
    ) -> BuildError | None:
        """Run the backend and return its failure, if any. A build tool's failure is raised."""
        needs = build_needs(project, self.target)
        needs.constraints += self._constraints
        for _ in ("ask", "build"):
            tools = self._get_tools(str(project.name), needs, plan)
            try:
                more = backend.build(*tools, staging)
            except BuildError as failure:
                return failure
            if not more:
                break
            needs.required += filter(self.target.applies, more)
        return None

    def _is_reusable(self, built: FinishedBuild, recipe: str) -> bool:
        if built.recipe != recipe:
            return False
        if built.libraries:  # A library's next version may have another ABI.
            index = package_index(self.settings, self.target.architecture)
            now = {p.name: p.version for p in map(index.get, built.libraries) if p}
            if now != built.libraries:
                return False
        return built.is_current()

    def _dependency(self, pick: Pick, plan: PackagePlan) -> Path:
        assert pick.link is not None
        root = self.store.source(pick.link)
        project = replace(read_project(root), name=pick.name, version=pick.version)
        files = [str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()]
        parent = self.store.folder / "builds" / f"{pick.name}-{digest(root, self.target)}"
        builds = self.planner.sources.debian_builds(pick.name) if pick.long_build else []
        notice = long_builds.of_dependency(pick, str(builds[0].version) if builds else None)
        return self.build(project, files, plan, parent, notice).site

    def _get_tools(
        self, name: str, needs: Needs, plan: PackagePlan
    ) -> tuple[PackagePlan, list[str]]:
        try:
            return self.tools.carry_out(needs, lambda p: (p, self.packages(p)), plan.abi)
        except UnavailableError as error:
            raise BuildError(name, f"its build tool {error.problem}") from None
