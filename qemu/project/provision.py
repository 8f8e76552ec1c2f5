"""The cold path: from a project and the host's packages to an environment in the guest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from endian.qemu import cache
from endian.qemu.debian.suites import GUEST, host_architecture
from endian.qemu.images import Image, ensure_image
from endian.qemu.interpreter import Interpreter
from endian.qemu.project.build.backend import build_needs
from endian.qemu.project.build.builder import Builder
from endian.qemu.project.build.toolchain import Toolchain
from endian.qemu.project.pypi.indexes import PythonIndexes
from endian.qemu.project.pypi.settings import index_files, read_index_settings
from endian.qemu.project.resolve.notes import differences
from endian.qemu.project.resolve.plan import PackagePlan
from endian.qemu.project.resolve.planner import Planner
from endian.qemu.project.survey.changes import Watch
from endian.qemu.project.survey.host_packages import HostPackages
from endian.qemu.project.survey.installed import installed_in
from endian.qemu.project.survey.metadata import Declared, read_project
from endian.qemu.project.survey.needs import Choices, Needs, find_needs
from endian.qemu.project.survey.target import Target
from endian.qemu.project.userbase.assembly import (
    UserBaseParts,
    assemble,
    metadata_files,
    site_packages,
)
from endian.qemu.project.userbase.cleanup import forget_deleted_projects, keep_recent
from endian.qemu.project.userbase.overlay import Overlay, behind_checkout
from endian.qemu.project.userbase.store import Store
from endian.qemu.settings import Settings

# Besides glibc, a manylinux wheel may link to these, as may a build of ours.
_RUNTIME_LIBRARIES = ("libatomic1", "libgomp1", "libstdc++6", "zlib1g")


@dataclass(frozen=True)
class Provisioned:
    """What `provision` made."""

    image: Image
    base: Path
    versions: dict[str, str]
    notes: list[str]
    provisional: bool


def provision(
    settings: Settings,
    root: Path,
    interpreter: Interpreter,
    home: Path,
    watch: Watch,
    *,
    twin: bool,
) -> Provisioned:
    """Build what is missing of the environment, keeping the project's own parts under `home`."""
    needs, builder = _survey(settings, root, interpreter, watch)
    host = builder.planner.host
    plan, packages = builder.planner.carry_out(needs, lambda p: (p, builder.packages(p)))
    if twin:
        builder = _builder(settings, host_architecture(), host, builder.store)
        plan = builder.planner.for_twin(plan)
        packages = builder.packages(plan)
    contents = UserBaseParts(packages)
    notes = differences(plan, host, builder.target)
    for pick in plan.named("local"):
        notes += _add_local(contents, needs.local[pick.name], plan, builder, home, watch)

    architecture = builder.target.architecture
    image = ensure_image(settings, _image_packages(plan, needs, host), architecture=architecture)
    base = assemble(contents, home, image, settings)
    keep_recent(base, settings)
    forget_deleted_projects(home.parent, settings)
    found = installed_in([site_packages(base, image), image.root / "usr/lib/python3/dist-packages"])
    versions = {pick.name: pick.version for pick in plan.named("debian")}
    versions |= {name: str(package.version) for name, package in found.items()}
    return Provisioned(image, base, versions, notes, plan.provisional)


def debian_needs(settings: Settings) -> tuple[Sequence[str], Sequence[str]]:
    """The guest's and the host's Debian packages that a test run of the project may ask for."""
    root = (settings.project_dir or Path.cwd()).resolve()
    needs, builder = _survey(settings, root, Interpreter.current(), Watch(settings.cache_dir))
    host, target = builder.planner.host, builder.target
    plan = builder.planner.carry_out(needs, lambda plan: plan)
    guest, tools = set(_image_packages(plan, needs, host)), set[str]()
    links = [pick.link for pick in plan.named("source") if pick.link]
    projects = [read_project(builder.store.source(link)) for link in links]
    for project in [*projects, *_compiled(plan, needs, host)]:
        packages = builder.tools.carry_out(build_needs(project, target, plan), lambda p: p)
        toolchain = Toolchain.for_project(project, target, packages)
        guest.update(packages.debian_packages)
        guest.update(toolchain.libraries)
        tools.update(toolchain.tools)
    return sorted(guest), sorted(tools)


def _survey(
    settings: Settings, root: Path, interpreter: Interpreter, watch: Watch
) -> tuple[Needs, Builder]:
    files = watch.tree(root)
    project, host = read_project(root), HostPackages(interpreter.path)
    index = PythonIndexes(lambda: read_index_settings(root, needs.index_options))
    builder = _builder(settings, GUEST, host, Store(cache.store(settings) / "python", index))
    choices = Choices(settings.python_packages, settings.extras, settings.omit)
    needs = find_needs(project, files, host, builder.target, choices)
    watch.add([*needs.files, *index_files()])
    return needs, builder


def _builder(settings: Settings, architecture: str, host: HostPackages, store: Store) -> Builder:
    image = ensure_image(settings, architecture=architecture)
    return Builder(Planner(settings, Target.of(image), image.id, host, store))


def _image_packages(plan: PackagePlan, needs: Needs, host: HostPackages) -> list[str]:
    fetched = [pick.link for pick in plan.named("wheel", "source") if pick.link]
    native = any(not link.filename.endswith("-any.whl") for link in fetched)
    libraries = _RUNTIME_LIBRARIES if native or _compiled(plan, needs, host) else ()
    return [*plan.debian_packages, *libraries]


def _compiled(plan: PackagePlan, needs: Needs, host: HostPackages) -> list[Declared]:
    projects = [needs.local[pick.name] for pick in plan.named("local")]
    return [project for project in projects if _is_compiled(project, host)]


def _is_compiled(project: Declared, host: HostPackages) -> bool:
    here = host.packages.get(str(project.name))
    return project.compiled or bool(here and here.source == project.root and here.compiled)


def _add_local(
    contents: UserBaseParts,
    project: Declared,
    plan: PackagePlan,
    builder: Builder,
    home: Path,
    watch: Watch,
) -> list[str]:
    """Add the project itself, or an editable install. Returns any notes."""
    if project.name == "endian":
        return []  # Every container has it.
    files, host = watch.tree(project.root), builder.planner.host
    here = host.packages.get(str(project.name))
    here = here if here and here.source == project.root else None
    project = replace(project, version=project.version or (str(here.version) if here else None))
    paths = [str(project.root / name) for name in project.import_roots]

    if _is_compiled(project, host):
        before = Watch(builder.settings.cache_dir)
        before.add(project.root / name for name in files)
        built = builder.local(project, files, plan, home / f"built-{project.name}")
        inputs = (str(project.root / name) for name in built.inputs)
        watch.files |= {path: before.files.get(path, []) for path in inputs}
        contents.overlays.append(built.overlay)
        if not built.overlay.extensions:
            return [f"the build of {project.name} made no extension module; see {built.log}"]
    elif here and here.editable:
        contents.packages.append(str(builder.store.host_copy(here)))
    elif here and not here.in_checkout:
        # The checkout comes first; the installed copy has the files that its build generated.
        installed = builder.store.host_copy(here)
        contents.overlays.append(behind_checkout(project, installed))
    else:
        contents.overlays.append(Overlay(paths=paths))
        contents.texts |= metadata_files(project)
    return []
