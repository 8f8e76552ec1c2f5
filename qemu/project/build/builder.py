"""Fetching and building what a plan names, for one target."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu.cache import digest, publish
from endian.qemu.project.build import snapshot
from endian.qemu.project.build.backend import BuildBackend, build_needs, workspace
from endian.qemu.project.build.toolchain import Toolchain, unsupported_language
from endian.qemu.project.failures import BuildError, UnavailableError
from endian.qemu.project.records import read_record, write_record
from endian.qemu.project.resolve.plan import PackagePlan, Pick
from endian.qemu.project.resolve.planner import Planner
from endian.qemu.project.survey.changes import state
from endian.qemu.project.survey.host_packages import HostPackages
from endian.qemu.project.survey.metadata import Declared, read_project
from endian.qemu.project.survey.needs import Needs
from endian.qemu.project.userbase.cleanup import keep_recent
from endian.qemu.project.userbase.overlay import Overlay, lay_over

_ONLY_C = (
    "endian cross-compiles only C, C++ and Cython. Build an s390x wheel of it elsewhere, put that "
    'in a folder that PIP_FIND_LINKS names, and set python-packages = ["{0}"] in [tool.endian]; '
    'or do without it with omit = ["{0}"]'
)


@dataclass(frozen=True)
class Built:
    """A local project's build."""

    overlay: Overlay
    inputs: list[str]
    log: Path


class Builder:
    """Turns picks into folders of the store."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.settings = planner.settings
        self.store = planner.store
        self.target = planner.target
        # As under pip, a build gets fresh tools: the host's setuptools may predate this Python.
        self.tools = Planner(
            self.settings, self.target, planner.image_id, HostPackages([]), self.store
        )
        self._building: list[str] = []

    def packages(self, plan: PackagePlan) -> list[str]:
        """The folders of all the picks that are neither Debian's nor local."""
        host = self.planner.host.packages
        wheels = [pick.link for pick in plan.named("wheel") if pick.link]
        with ThreadPoolExecutor(8) as pool:
            fetched = pool.map(self.store.wheel, wheels)
            folders = [self.store.host_copy(host[pick.name]) for pick in plan.named("host")]
            folders += fetched
        folders += [self._dependency(pick, plan) for pick in plan.named("source")]
        return list(map(str, folders))

    def local(self, project: Declared, files: list[str], plan: PackagePlan, parent: Path) -> Built:
        """Build a checkout under `parent`, unless a build of the same sources is there."""
        recipe = self._recipe(plan)

        def listing(overlay: Overlay) -> list[str]:
            installed = any(path.endswith("__init__.py") for path in overlay.modules.values())
            return snapshot.sources(files, with_python=installed)

        def current(folder: Path) -> Built | None:
            record = read_record(folder / "build.json")
            if not record or record["recipe"] != recipe:
                return None
            overlay = Overlay(**record["overlay"])
            same = record["sources"] == listing(overlay)
            fresh = folder == new or (same and snapshot.matches(project.root, record["inputs"]))
            return Built(overlay, list(record["inputs"]), folder / "build.log") if fresh else None

        def fill(folder: Path) -> None:
            with self._build(project, files, plan, folder) as copy:
                overlay, in_place = lay_over(project, folder / "site", new / "site")
                inputs = copy.inputs(in_place)
            write_record(
                folder / "build.json",
                recipe=recipe,
                overlay=asdict(overlay),
                sources=listing(overlay),
                inputs=inputs,
            )

        new = parent / digest(recipe, [(name, state(project.root / name)) for name in files])
        built = next(filter(None, map(current, parent.glob("[0-9a-f]" * 16))), None)
        built = built or current(publish(new, fill))
        if built is None:
            raise HostError(f"{new} is damaged: delete it")
        keep_recent(built.log.parent, self.settings)
        return built

    def _dependency(self, pick: Pick, plan: PackagePlan) -> Path:
        link = pick.link
        assert link is not None
        root = self.store.source(link)

        def fill(folder: Path) -> None:
            project = replace(read_project(root), name=pick.name, version=pick.version)
            files = [str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()]
            with self._build(project, files, plan, folder):
                pass

        key = digest(str(root), self._recipe(plan))
        return publish(self.store.folder / "builds" / f"{pick.name}-{key}", fill) / "site"

    def _recipe(self, plan: PackagePlan) -> str:
        """All that a build depends on, besides its sources."""
        variables = Toolchain(self.target, (), ()).variables() | {"CMAKE_BUILD_PARALLEL_LEVEL": ""}
        return digest(self.planner.image_id, repr(plan.abi), variables, dict(self.settings.env))

    @contextmanager
    def _build(
        self, project: Declared, files: list[str], plan: PackagePlan, folder: Path
    ) -> Iterator[snapshot.Snapshot]:
        """Build a copy of `project`, install it in `folder`/site, and yield the copy."""
        name = str(project.name)
        if language := unsupported_language(project):
            raise BuildError(name, f"it needs a {language} compiler", _ONLY_C.format(name))
        if name in self._building:
            raise BuildError(name, "its build needs itself")
        self._building.append(name)
        try:
            with workspace(self.settings, project, self.target) as work:
                copy = snapshot.Snapshot(project.root, files, work / "source")
                backend = BuildBackend(project, work, self.planner)
                needs = build_needs(project, self.target, plan)
                if backend.may_ask_for_more:
                    needs.required += backend.requirements(*self._get_tools(name, needs))
                backend.build(*self._get_tools(name, needs), folder)
                yield copy
        finally:
            self._building.pop()

    def _get_tools(self, name: str, needs: Needs) -> tuple[PackagePlan, list[str]]:
        try:
            return self.tools.carry_out(needs, lambda plan: (plan, self.packages(plan)))
        except UnavailableError as error:
            raise BuildError(name, f"its build tool {error.problem}") from None
