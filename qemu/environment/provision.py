"""Makes a project's environment in the guest, from its metadata and the host's packages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from endian.qemu import cache
from endian.qemu.debian.suites import GUEST, RUNTIME_LIBRARIES, host_architecture
from endian.qemu.environment import fallbacks
from endian.qemu.environment.crossbuild.backend import build_needs
from endian.qemu.environment.crossbuild.builder import Builder
from endian.qemu.environment.crossbuild.evidence import BuildDependencies
from endian.qemu.environment.crossbuild.toolchain import Toolchain, runtime_libraries
from endian.qemu.environment.discovery.changes import InputStates
from endian.qemu.environment.discovery.compiled import host_extensions, may_compile, needs_building
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.host_system import host_links
from endian.qemu.environment.discovery.installed import Installed, installed_in
from endian.qemu.environment.discovery.metadata import ProjectMetadata, read_project
from endian.qemu.environment.discovery.needs import Choices, find_needs
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.environment import Environment
from endian.qemu.environment.pypi.indexes import PythonIndexes
from endian.qemu.environment.records import missed_folder
from endian.qemu.environment.resolve.notes import differences, missed, other_versions
from endian.qemu.environment.resolve.plan import PackagePlan
from endian.qemu.environment.resolve.planner import Planner
from endian.qemu.environment.runtime import RuntimeNeeds
from endian.qemu.environment.userbase import assembly
from endian.qemu.environment.userbase.cleanup import forget_deleted_projects, keep_recent
from endian.qemu.environment.userbase.overlay import Overlay, behind_checkout
from endian.qemu.environment.userbase.store import Store
from endian.qemu.images import Image, ensure_image, in_one_state
from endian.qemu.interpreter import Interpreter
from endian.settings import Settings


class Provisioned(NamedTuple):
    """A new environment, with what it takes to tell later whether it is still current."""

    environment: Environment
    python: str | None
    """The value of the setting `python` that selects the image."""
    builds: list[Path]
    unused: list[str]
    provisional: bool
    """An index or a mirror was out of reach, so the next run should try again."""
    refusals: Mapping[str, str] = {}
    """For each Python version that a build refused, a digest of the files that decide that."""


class Provisioner:
    """Makes the environment of the project in `root`. `inputs` records all that it reads."""

    def __init__(
        self,
        settings: Settings,
        root: Path,
        python: Interpreter,
        inputs: InputStates,
        used: Sequence[str],
    ) -> None:
        self._settings, self._inputs = settings, inputs
        self._python, self._used = python, used
        self._files = inputs.tree(root)
        self._project = read_project(root)
        self._host = HostPackages(python.path, python.version)
        self._host.borrow_test_tools()
        image = ensure_image(settings)
        choices = Choices(settings.python_packages, settings.extras, settings.omit, used)
        needs = find_needs(self._project, self._files, self._host, Target.of(image), choices)
        self._needs = needs
        index = PythonIndexes(root, self._host, python.prefix, needs.origins, needs.index_options)
        inputs.add([*needs.files, *index.files])
        copies = cache.scratch(settings) / "copies"
        self._store = Store(cache.store(settings) / "python", index, copies)

    def plan(self) -> PackagePlan:
        """Choose the packages, without building any."""
        return self._builder(GUEST).planner.carry_out(self._needs, lambda plan: plan)

    def provide(self, folder: Path, *, twin: bool) -> Provisioned:
        """Build what is missing of the environment, keeping the project's own parts in `folder`."""
        settings, host, needs = self._settings, self._host, self._needs
        builder = self._builder(GUEST)

        def realise(plan: PackagePlan) -> tuple[PackagePlan, list[str]]:
            for package in (host.packages[pick.name] for pick in plan.named("host")):
                self._inputs.add(f"{package.site}/{name}" for name in package.files)
            return plan, builder.packages(plan)

        plan, packages = builder.planner.carry_out(needs, realise)
        if twin:
            builder = self._builder(host_architecture())
            plan, packages = realise(builder.planner.for_twin(plan))
        parts = assembly.UserBaseParts(packages, builder.packages(plan, unused=True))
        caveats = []
        for project in self._checkouts(plan):
            caveats += self._add_local(parts, project, plan, builder, folder)
        image, runtime = self._image(plan, packages, builder)
        parts.aliases = runtime.aliases

        debian_site = image.root / "usr/lib/python3/dist-packages"
        accounted_for = {*plan.picks, *installed_in([debian_site]), *needs.omit, "endian"}
        host_only = [host.packages[name] for name in sorted(host.packages.keys() - accounted_for)]
        parts.texts |= assembly.missed_import_files(host_only, missed_folder(settings, folder))
        base = assembly.assemble(parts, folder, image, settings)
        keep_recent(base, settings)
        forget_deleted_projects(folder.parent, settings)

        sites, target = [assembly.site_packages(base, image), debian_site], builder.target
        found = installed_in(sites)
        versions = {pick.name: pick.version for pick in plan.named("debian")}
        versions |= {name: str(package.version) for name, package in found.items()}
        dependencies = {name: v for name, v in versions.items() if name not in needs.local}
        in_use = dependencies.keys() - plan.unused
        caveats += fallbacks.check_dependencies(in_use, host, sites, target.machine)
        absent = dict.fromkeys(needs.omit, "the setting omit names it") | plan.left_out
        environment = Environment(
            image=image,
            base=base,
            versions=versions,
            notes=differences(plan, host, target, needs.imported | needs.chosen),
            all_notes=differences(plan, host, target) + runtime.lacking(guesses=True),
            caveats=caveats + runtime.lacking(guesses=False),
            absent={name: why for name, why in absent.items() if name not in versions},
            foreign_plugins=self._foreign_plugins(found),
            used=self._used,
            is_compiled=not builder.builds.keys().isdisjoint(needs.local),
            binds=list(map(Path, self._inputs.trees)),
            other_versions=other_versions(dependencies, host, target.machine),
            host_only={each.name: missed(each.name, plan, target.machine) for each in host_only},
            missed_folder=missed_folder(settings, folder),
        )
        builds = [built.folder for built in builder.builds.values()]
        provisional = plan.provisional or runtime.added.catalogue.unreachable
        return Provisioned(environment, settings.python, builds, plan.unused, provisional)

    def _image(
        self, plan: PackagePlan, packages: list[str], builder: Builder
    ) -> tuple[Image, RuntimeNeeds]:
        """Return the image that runs the tests, with the system packages that they need."""
        settings, architecture = self._settings, builder.target.architecture
        wanted = self._image_packages(plan, builder)
        # A build may load its libraries by the names that only their -dev packages give.
        wanted += [name for built in builder.builds.values() for name in built.libraries]
        image = ensure_image(settings, wanted, architecture=architecture)
        runtime = self._runtime(image, plan, packages, builder)
        libraries, programs = runtime.packages
        if libraries:
            image = ensure_image(settings, wanted + libraries, programs, architecture=architecture)
        return image, runtime

    def debian_needs(self) -> tuple[Sequence[str], Sequence[str]]:
        builder, plan = self._builder(GUEST), self.plan()
        guest, tools = set(self._image_packages(plan, builder)), set[str]()
        for project in self._to_build(plan):
            needs = build_needs(project, builder.target)
            needs.constraints += self._needs.build_constraints
            packages = builder.tools.carry_out(needs, lambda plan: plan, plan.abi)
            files = self._files if project.root == self._project.root else []
            linked = host_links(str(project.name), project.root, files, self._host)
            evidence = BuildDependencies(project, builder.planner, linked)
            evidence.add_declared()
            programs = evidence.added.programs
            toolchain = Toolchain.for_project(project, builder.target, packages, programs)
            guest.update(packages.debian_packages, toolchain.libraries, evidence.libraries)
            tools.update(toolchain.tools)
        unbuilt = replace(plan, picks={p.name: p for p in plan.named("host", "wheel")})
        image = ensure_image(self._settings)
        runtime = self._runtime(image, plan, builder.packages(unbuilt), builder)
        runtime.added.recall()
        libraries, programs = runtime.packages
        return sorted({*guest, *libraries}), sorted({*tools, *programs})

    def _runtime(
        self, image: Image, plan: PackagePlan, packages: list[str], builder: Builder
    ) -> RuntimeNeeds:
        """Find the system packages that the tests need beyond `image`, surest evidence first."""
        root, prefix = self._project.root, self._python.prefix
        runtime = RuntimeNeeds(self._settings, image, root, self._host, prefix)
        runtime.add_used(self._used)
        for name, built in builder.builds.items():
            runtime.add_linked(name, built.site, packages)
        for project in self._checkouts(plan):
            runtime.add_project(project.name or "", project.root, self._inputs.tree(project.root))
        runtime.add_dependencies(packages)
        runtime.added.remember()
        if self._settings.lock:  # A new lock may have the packages that were lacking.
            self._inputs.add([self._settings.lock])
        return runtime

    def _checkouts(self, plan: PackagePlan) -> list[ProjectMetadata]:
        return self._local(plan) if self._project.name else [self._project, *self._local(plan)]

    def _builder(self, architecture: str) -> Builder:
        image = ensure_image(self._settings, architecture=architecture)
        planner = Planner(self._settings, Target.of(image), image.id, self._host, self._store)
        return Builder(planner, self._needs.build_constraints)

    def _local(self, plan: PackagePlan) -> list[ProjectMetadata]:
        # Every container has endian.
        return [self._needs.local[p.name] for p in plan.named("local") if p.name != "endian"]

    def _needs_building(self, project: ProjectMetadata) -> bool:
        return needs_building(project, self._inputs.tree(project.root), self._host)

    def _to_build(self, plan: PackagePlan) -> list[ProjectMetadata]:
        sources = [read_project(self._store.source(p.link)) for p in plan.named("source") if p.link]
        return [*sources, *filter(self._needs_building, self._local(plan))]

    def _image_packages(self, plan: PackagePlan, builder: Builder) -> list[str]:
        fetched = [pick.link for pick in plan.named("wheel", "source") if pick.link]
        native = not all(link.is_pure for link in fetched)
        if not native and not any(map(self._needs_building, self._local(plan))):
            return plan.debian_packages
        libraries: Sequence[str] = RUNTIME_LIBRARIES
        if self._settings.lock:  # It may lack some, and few packages need them all.
            libraries = list(filter(builder.planner.sources.debian.offers, libraries))
        runtime = [name for project in self._to_build(plan) for name in runtime_libraries(project)]
        return [*plan.debian_packages, *libraries, *runtime]

    def _foreign_plugins(self, found: dict[str, Installed]) -> list[str]:
        own = {*self._host.packages, *self._needs.local, *self._needs.chosen, "endian"}
        own -= self._host.borrowed
        packages = (package for name, package in found.items() if name not in own)
        entries = (p.distribution.entry_points.select(group="pytest11") for p in packages)
        return sorted(entry.name for group in entries for entry in group)

    def _add_local(
        self,
        parts: assembly.UserBaseParts,
        project: ProjectMetadata,
        plan: PackagePlan,
        builder: Builder,
        folder: Path,
    ) -> list[str]:
        """Add the project itself, or a neighbour of it, to `parts`. Return any caveats."""
        files, name = self._inputs.tree(project.root), project.name or ""
        self._inputs.add(project.root / hook for hook in project.hooks)
        here = self._host.packages.get(name)
        project = replace(project, version=project.version or (str(here.version) if here else None))
        here = here if here and here.source == project.root else None
        built = None
        if not name:
            pass  # Loose files, which pytest itself puts on the path.
        elif self._needs_building(project):
            built = builder.build(project, files, plan, folder / f"built-{name}")
            parts.overlays.append(Overlay(**built.overlay))
        elif here and here.editable:
            parts.packages.append(str(self._store.host_copy(here)))
        elif here and not here.in_checkout:
            # The checkout comes first; the installed copy has the files that its build generated.
            parts.overlays.append(behind_checkout(project, self._store.host_copy(here)))
        else:
            parts.overlays.append(Overlay([str(project.root / n) for n in project.import_roots]))
            parts.texts |= assembly.metadata_files(project, here)
        on_host = host_extensions(project, files, self._host)
        accepted, machine = self._settings.accept_fallback, builder.target.machine
        return fallbacks.check_project(
            name, on_host, built, accepted, machine, has_sources=may_compile(project, files)
        )


def debian_needs(
    settings: Settings, host: Interpreter | None = None
) -> tuple[Sequence[str], Sequence[str]]:
    """Return the Debian packages that a test run may need, for the guest's CPU and the host's."""
    root = (settings.project_dir or Path.cwd()).resolve()
    inputs = InputStates(settings.cache_dir)
    host = host or Interpreter.current()
    return in_one_state(
        settings, lambda: Provisioner(settings, root, host, inputs, ()).debian_needs()
    )
