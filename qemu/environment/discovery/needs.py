"""What a project and its tests need, from its metadata, its imports and the host."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from endian.core.errors import located
from endian.qemu.environment.discovery import lists
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.imports import imported_modules, needed_to_collect
from endian.qemu.environment.discovery.locks import lock_files, read_locks
from endian.qemu.environment.discovery.metadata import ProjectMetadata, read_project
from endian.qemu.environment.discovery.origins import Origin
from endian.qemu.environment.discovery.requirements import parse, read_requirements, version_in
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.discovery.tree import is_test
from endian.qemu.environment.discovery.uv import UvWorkspace

BUILD_CONSTRAINT_VARIABLES = ("PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT")
# Older releases fail on these Pythons, although their metadata admits them.
_TOO_OLD = (
    "pip>=23.2; python_version >= '3.12'",
    "pytest>=7.3.2; python_version >= '3.12'",
    "setuptools>=66.1; python_version >= '3.12'",
)


@dataclass
class Needs:
    """A project's requirements, grouped by how much effort each is worth."""

    required: list[Requirement] = field(default_factory=list)
    """If one of these is not available, the run stops. The other kinds are left out instead."""
    optional: list[Requirement] = field(default_factory=list)
    """These are listed for the tests, and are built even if that takes long."""
    inferred: list[Requirement] = field(default_factory=list)
    """These are imported but not listed, and are built only if that is quick."""
    spare: list[Requirement] = field(default_factory=list)
    """These are listed but the host lacks them, so they are never compiled."""
    others: set[str] = field(default_factory=set)
    """The host's other packages. Nothing shows that they are used, but a child process may."""
    installed: bool = False
    """The project is installed on the host, so the guest does without whatever the host lacks."""
    imported: set[str] = field(default_factory=set)
    """The packages that the project's code or its tests are known to import."""
    lists: set[str] = field(default_factory=set)
    """The names of the extras, groups and requirements files that were chosen."""
    constraints: list[Requirement] = field(default_factory=list)
    build_constraints: list[Requirement] = field(default_factory=list)
    overrides: dict[str, Requirement] = field(default_factory=dict)
    """These replace whatever else is asked of the same name."""
    chosen: set[str] = field(default_factory=set)
    """The packages that the user's settings ask for, by name or through a list."""
    omit: set[str] = field(default_factory=set)
    local: dict[str, ProjectMetadata] = field(default_factory=dict)
    """Packages that come from a source tree: the project, its neighbours, editable installs."""
    origins: dict[str, Origin] = field(default_factory=dict)
    """Packages that may come from one place only."""
    locked: dict[str, str] = field(default_factory=dict)
    """The versions to prefer, for what the host lacks."""
    index_options: list[tuple[str, str]] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The files, besides the projects' own metadata, that all this depends on."""

    @property
    def everything(self) -> list[Requirement]:
        """Every requirement, with those of the local projects."""
        local = [r for project in self.local.values() for r in project.requires]
        return [*self.required, *self.optional, *self.inferred, *self.spare, *local]


@dataclass(frozen=True)
class Choices:
    """The user's settings that affect the needs, and the packages that earlier runs used."""

    packages: Sequence[str] = ()
    extras: Sequence[str] | None = None
    omit: Sequence[str] = ()
    used: Sequence[str] = ()


def find_needs(
    project: ProjectMetadata,
    files: Sequence[str],
    host: HostPackages,
    target: Target,
    choices: Choices,
) -> Needs:
    """Gather the needs of `project`, whose files are `files`."""
    needs = Needs(omit={canonicalize_name(name) for name in choices.omit})
    with located("the setting python-packages"):
        named = {r.name: r for r in map(parse, choices.packages) if target.applies(r)}
    needs.required += [parse("pytest"), *named.values()]
    needs.chosen.update(named)
    if project.name:
        needs.local[project.name] = project
        needs.required.append(parse(project.name))

    here = host.packages.get(str(project.name))
    needs.installed = here is not None and not here.in_checkout
    modules = imported_modules(project.root, files, project.import_roots)
    imported = host.providers(modules) | host.plugins_of(modules, set(needs.local))
    needs.imported = imported | host.plugins
    _add_lists(needs, project, files, host, target, choices.extras)
    if "endian" not in imported:
        # Listed only for its pytest option. The container supplies that, with no dependencies.
        for listed in (needs.required, needs.optional, needs.inferred, needs.spare):
            listed[:] = [r for r in listed if r.name != "endian" or r.name in needs.local]
    used = host.packages.keys() & map(canonicalize_name, choices.used)
    # What a compiled package needs on the host, such as CUDA's libraries, may not apply to s390x.
    compiled = [parse(name) for name in used if host.packages[name].compiled]
    used -= {r.name for p in host.closure(compiled) for r in p.requires if host.applies(r, "")}
    needs.inferred += map(parse, sorted(imported | ((used | host.plugins) - {"endian"})))

    workspace = UvWorkspace(project.root)
    needs.constraints += workspace.requirements("constraint-dependencies")
    needs.omit.update(each.name for each in workspace.requirements("exclude-dependencies"))
    needs.build_constraints += workspace.requirements("build-constraint-dependencies")
    for variable in BUILD_CONSTRAINT_VARIABLES:
        for name in os.environ.get(variable, "").split():
            listed_file = read_requirements(Path(name), project.root)
            needs.build_constraints += listed_file.requirements
            needs.files += listed_file.files
    overrides = filter(target.applies, workspace.requirements("override-dependencies"))
    needs.overrides = {requirement.name: requirement for requirement in overrides} | named
    _keep_the_hosts_plugins(needs, host, target)
    _add_origins(needs, project, workspace, host, target)
    for name, requirement in named.items():
        # The settings send a name to the index, even if there is a checkout or a file of it.
        needs.local.pop(name, None)
        if requirement.url:
            needs.origins[name] = Origin.of(requirement.url, project.root)
        elif name in needs.origins and not needs.origins[name].index:
            del needs.origins[name]
    too_old = {r.name for r in map(parse, _TOO_OLD) if target.applies(r) and not host.meets(r)}
    others = host.users_own() - needs.omit - too_old
    needs.others = {name for name in others if not host.packages[name].in_checkout}
    needs.files += [path for local in needs.local.values() for path in local.lists]
    return needs


def _add_lists(
    needs: Needs,
    project: ProjectMetadata,
    files: Sequence[str],
    host: HostPackages,
    target: Target,
    extras: Sequence[str] | None,
) -> None:
    tests = [path for path in files if is_test(path)]
    at_top = lists.likely_names(needed_to_collect(project.root, tests))
    anywhere = lists.likely_names(imported_modules(project.root, tests, ()))
    for listed in lists.read_lists(project, files, target, extras):
        needs.files += listed.files
        if listed.chosen:
            needs.lists.add(listed.name)
            # The host's version is preferred anyway, and a pin of it would only force a build.
            needs.constraints += (c for c in listed.constraints if not host.meets(c))
            needs.index_options += listed.index_options
        for requirement in listed.requirements:
            name = requirement.name
            lacking = name not in host.packages and not needs.installed
            if lacking and name in anywhere:
                needs.imported.add(name)
            if not listed.chosen:
                if extras is not None:
                    continue
                if not listed.for_tools and host.meets(requirement):
                    needs.optional.append(requirement)
                # Without its file's options, the name might be looked up on the wrong index.
                elif lacking and name in at_top and not listed.index_options:
                    needs.spare.append(requirement)
            elif listed.essential:
                needs.required.append(requirement)
            elif extras is not None:
                needs.optional.append(requirement)
                needs.chosen.add(name)
            elif name in host.packages or name == project.name:
                if not host.meets(requirement):
                    requirement.specifier = SpecifierSet()  # The native run has the host's.
                needs.optional.append(requirement)
            elif lacking and (name in anywhere or not name.startswith("pytest-")):
                needs.spare.append(requirement)


def _keep_the_hosts_plugins(needs: Needs, host: HostPackages, target: Target) -> None:
    """Drop the version bounds on the host's plugins, since both runs must load the same ones."""
    kept = (host.plugins | ({"pytest"} & host.packages.keys())) - needs.overrides.keys()
    for requirement in [*needs.required, *needs.optional, *needs.constraints]:
        if requirement.name in kept:
            requirement.specifier = SpecifierSet()
    needs.constraints += filter(target.applies, map(parse, _TOO_OLD))


def _add_origins(
    needs: Needs,
    project: ProjectMetadata,
    workspace: UvWorkspace,
    host: HostPackages,
    target: Target,
) -> None:
    """Find where each package must come from, and follow those that are folders."""
    paths = [*lock_files(workspace.root), *lock_files(project.root)]
    locks = read_locks(list(dict.fromkeys(paths)), target)
    needs.locked = {name: lock.version for name, lock in locks.items() if lock.version}

    def origins_of(local: ProjectMetadata, around: UvWorkspace) -> dict[str, Origin]:
        plain = {requirement.name for requirement in local.requires if target.applies(requirement)}
        found = local.origins | around.origins(target, needs.lists, host.packages, plain)
        needs.files += around.files
        return found

    declared = origins_of(project, workspace)
    locked = {name: lock.origin for name, lock in locks.items() if lock.origin}
    installed = {name: origin for name, p in host.packages.items() if (origin := p.origin)}
    if (project.root / "PKG-INFO").is_file():
        # A source release lacks its workspace. The host took those neighbours from the index.
        for origins in (declared, locked):
            for name in [n for n in host.packages if origins.get(n) == Origin()]:
                del origins[name]
    needs.files += paths
    while True:
        asked = [r for r in needs.everything if r.name not in needs.local]
        here = list(host.closure(needs.everything))
        by_url = {r.name: Origin.of(r.url, project.root) for r in asked if r.url}
        # The native run tests what is installed, so its origin counts most.
        needs.origins = locked | by_url | declared | installed
        folders = {}
        for name in {*(r.name for r in asked), *(package.name for package in here)}:
            package, origin = host.packages.get(name), needs.origins.get(name, Origin())
            if name in needs.local or name == "endian":
                continue
            if package and package.source:
                if package.editable or package.in_checkout or package.compiled:
                    folders[name] = package.source
            elif origin.folder and (package is None or package.compiled):
                folders[name] = origin.folder
        if not folders:
            break
        for name, folder in sorted(folders.items()):
            needs.local[name] = neighbour = read_project(folder)
            neighbour.name = name
            declared = origins_of(neighbour, UvWorkspace(folder)) | declared
    for name in by_url.keys() - installed.keys():
        # The host's copy serves only if it is of the version that the file holds.
        versions = filter(None, map(version_in, by_url[name].files))
        needs.constraints += (parse(f"{name}=={version}") for version in versions)
