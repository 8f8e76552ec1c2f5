"""What a project and its tests need, from its metadata, its imports and the host."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from endian.core.errors import MalformedError, located
from endian.qemu.project.resolve.plan import Pick
from endian.qemu.project.survey.host_packages import HostPackages
from endian.qemu.project.survey.imports import imported_modules, needed_to_collect
from endian.qemu.project.survey.installed import Installed
from endian.qemu.project.survey.metadata import Declared, read_project
from endian.qemu.project.survey.requirements import parse, read_requirements
from endian.qemu.project.survey.target import Target

_TESTS = re.compile(r"(^|[-_./])(unit|py)?test(s|ing)?($|[-_./])")
_OLDEST = re.compile(r"(^|[-_./])(min|old|low)")
# Older releases fail on these Pythons, although their metadata admits them.
_TOO_OLD = (
    "pip>=23.2; python_version >= '3.12'",
    "pytest>=7.3.2; python_version >= '3.12'",
    "setuptools>=66.1; python_version >= '3.12'",
)
_TOOLS = re.compile(r"(^|[-_./])(dev|doc|lint|typ|mypy|format|style|build|release|bench|pre-|ci)")
_REQUIREMENTS_FILE = re.compile(
    r"(tests?/)?([^/]*requirements[^/]*|requirements/[^/]*)\.txt", re.IGNORECASE
)


@dataclass
class Needs:
    """Requirements, by what happens when one cannot be met."""

    required: list[Requirement] = field(default_factory=list)
    """The run stops."""
    optional: list[Requirement] = field(default_factory=list)
    """It is left out, so that its tests can skip."""
    inferred: list[Requirement] = field(default_factory=list)
    """The same, and as nobody asked for it, it is not worth a long build."""
    constraints: list[Requirement] = field(default_factory=list)
    overrides: dict[str, Requirement] = field(default_factory=dict)
    """From the settings; these replace whatever else is asked of the same name."""
    omit: set[str] = field(default_factory=set)
    local: dict[str, Declared] = field(default_factory=dict)
    """Packages that come from a source tree: the project, and editable installs."""
    fixed: dict[str, Pick] = field(default_factory=dict)
    """Picks to use whatever version is asked for."""
    index_options: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The requirements files that were read."""

    @property
    def everything(self) -> list[Requirement]:
        """Every requirement, with those of the local projects."""
        local = [r for project in self.local.values() for r in project.requires]
        return [*self.required, *self.optional, *self.inferred, *local]

    def may_look_up(self, package: Installed) -> bool:
        """Whether the index is a source for one of the host's packages."""
        return not (
            package.name in self.local or package.name in self.omit or package.from_repository
        )


@dataclass(frozen=True)
class Choices:
    """The user's settings that bear on the needs."""

    packages: Sequence[str] = ()
    extras: Sequence[str] | None = None
    omit: Sequence[str] = ()


def find_needs(
    project: Declared, files: Sequence[str], host: HostPackages, target: Target, choices: Choices
) -> Needs:
    """Gather the needs of `project`, whose files are `files`."""
    needs = Needs(omit={canonicalize_name(name) for name in choices.omit})
    with located("the setting python-packages"):
        needs.overrides = {r.name: r for r in map(parse, choices.packages) if target.applies(r)}
    needs.required += [parse("pytest"), *needs.overrides.values()]
    needs.constraints += map(parse, _TOO_OLD)
    if project.name:
        needs.local[project.name] = project
        needs.required.append(parse(project.name))

    lists = dict(project.groups)
    for extra in project.extras:
        lists[extra] = [*lists.get(extra, ()), *_extra(project, extra, target)]
    for path in filter(_REQUIREMENTS_FILE.fullmatch, files):
        lists[path] = _file(project.root / path, project, needs)
    lists = {name: list(filter(target.applies, found)) for name, found in sorted(lists.items())}

    modules = imported_modules(project.root, files, project.import_roots)
    tops = set(map(canonicalize_name, needed_to_collect(project.root, files)))
    imported = host.providers(modules)
    chosen = _chosen(lists, choices.extras)
    for name, requirements in lists.items():
        for requirement in requirements:
            used = not _import_names(requirement.name).isdisjoint(tops)
            if requirement.name == "endian" and "endian" not in imported:
                continue  # Listed only for its pytest option.
            if name.lower() == "requirements.txt" and not project.name:
                needs.required.append(requirement)
            elif name in chosen:
                needs.optional.append(requirement)
            elif choices.extras is not None:
                continue
            elif _TOOLS.search(name.lower()):
                if requirement.name not in host.packages and (used or _is_plugin(requirement)):
                    needs.inferred.append(requirement)
            elif host.meets(requirement) or name.lower() == "requirements.txt":
                needs.optional.append(requirement)

    # The container supplies endian itself, and its plugin needs none of the library's packages.
    plugins = {name for name, found in host.packages.items() if found.is_pytest_plugin}
    needs.inferred += map(parse, sorted(imported | (plugins - {"endian"})))
    _add_editables(needs, host)
    # A package that the settings name comes from the index, even if there is a checkout of it.
    needs.local = {name: p for name, p in needs.local.items() if name not in needs.overrides}
    return needs


def _is_plugin(requirement: Requirement) -> bool:
    return requirement.name.startswith("pytest-")


def _import_names(name: str) -> set[str]:
    """What a distribution that is not installed is probably imported as."""
    return {name, re.sub(r"^python-|^py-?|-py(thon)?$", "", name)}


def _chosen(lists: Iterable[str], extras: Sequence[str] | None) -> set[str]:
    if extras is None:
        return {n for n in lists if _TESTS.search(n.lower()) and not _OLDEST.search(n.lower())}
    chosen = {name if name in lists else canonicalize_name(name) for name in extras}
    if unknown := chosen.difference(lists):
        raise MalformedError(
            f"the setting extras names {', '.join(sorted(unknown))}, but the project's extras, "
            f"dependency groups and requirements files are: {', '.join(lists) or 'none'}"
        )
    return chosen


def _extra(project: Declared, extra: str, target: Target) -> list[Requirement]:
    """An extra's requirements one by one, so that each can be left out by itself."""
    found, due, seen = [], [extra], set()
    while due:
        current = canonicalize_name(due.pop())
        if current not in seen:
            seen.add(current)
            for requirement in project.requires:
                if not target.applies(requirement, current) or target.applies(requirement):
                    continue
                if requirement.name == project.name:
                    due += sorted(requirement.extras)
                else:
                    found.append(parse(requirement))
                    found[-1].marker = None
    return found


def _file(path: Path, project: Declared, needs: Needs) -> list[Requirement]:
    listed = read_requirements(path, project.root)
    needs.files += listed.files
    if not _TOOLS.search(path.name.lower()):
        needs.constraints += listed.constraints
    needs.index_options += listed.index_options
    for folder, extras in listed.folders:
        other = project if folder == project.root else read_project(folder)
        if other.name:
            needs.local.setdefault(other.name, other)
            listed.requirements.append(parse(f"{other.name}[{','.join(extras)}]"))
    return listed.requirements


def _add_editables(needs: Needs, host: HostPackages) -> None:
    """Follow the host's editable installs, and compiled ones from a folder, to their source."""
    for package in host.closure(needs.everything):
        name = package.name
        if name in needs.local or name == "endian" or package.source is None:
            continue
        if package.editable or package.in_checkout or package.compiled:
            needs.local[name] = read_project(package.source)
            needs.local[name].name = name
