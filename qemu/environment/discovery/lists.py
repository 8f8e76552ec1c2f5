"""A project's lists of requirements: extras, dependency groups and requirements files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from endian.core.errors import MalformedError
from endian.qemu.environment.discovery.metadata import ProjectMetadata, read_project
from endian.qemu.environment.discovery.requirements import (
    RequirementsFile,
    parse,
    read_requirements,
)
from endian.qemu.environment.discovery.target import Target

# These match whole words of a list's name: `docker` is not `docs`, nor `minio` `min`.
_TESTS = re.compile(r"(unit|py)?test(s|ing)?")
_OLDEST = re.compile(r"min(imal|imum|ver(sions?)?|deps)?|old(est)?|low(est|er)?")
_TOOLS = re.compile(
    r"dev(el(op(ment|er)?)?)?|docs?|documentation|lint(ers?|ing)?|typ(es?|ing|echeck(ing)?)|mypy"
    r"|format(ter|ting)?|style|build|release|bench(marks?|marking)?|(pre)?commit|ci"
)
_FILE = re.compile(r"(tests?/)?([^/]*requirements[^/]*|requirements/[^/]*)\.txt", re.IGNORECASE)


@dataclass
class RequirementList(RequirementsFile):
    name: str = ""
    chosen: bool = False
    """The list's name or the setting `extras` says that the tests need it."""
    essential: bool = False
    """The list is the requirements.txt of a project that has no other metadata."""
    for_tools: bool = False


def read_lists(
    project: ProjectMetadata, files: Sequence[str], target: Target, extras: Sequence[str] | None
) -> Iterator[RequirementList]:
    paths = set(filter(_FILE.fullmatch, files))
    paths |= {name for name in extras or () if name in files}
    names = sorted({*project.groups, *project.extras, *paths})
    chosen = _chosen(names, extras)
    for name in names:
        listed = RequirementList(name=name, for_tools=_named(name, _TOOLS))
        listed.essential = name.lower() == "requirements.txt" and not project.name
        listed.chosen = listed.essential or name in chosen
        if name not in paths:
            listed.requirements = [*project.groups.get(name, ()), *_extra(project, name, target)]
        else:
            try:
                _read_file(project.root / name, project, listed)
            except MalformedError:
                if listed.chosen:
                    raise
        applying = filter(target.applies, listed.requirements)
        listed.requirements = [each for r in applying for each in _expanded(r, project, target)]
        yield listed


def likely_names(modules: Iterable[str]) -> set[str]:
    """Guess the names of the distributions that hold these modules."""
    forms = ("{}", "python-{}", "py{}", "py-{}", "{}-py", "{}-python")
    tops = {canonicalize_name(module.partition(".")[0]) for module in modules}
    return {form.format(top) for top in tops for form in forms}


def _named(name: str, words: re.Pattern[str]) -> bool:
    return any(map(words.fullmatch, re.findall(r"[a-z0-9]+", name.lower())))


def _chosen(names: Sequence[str], extras: Sequence[str] | None) -> set[str]:
    if extras is None:
        tests = {name for name in names if _named(name, _TESTS) and not _named(name, _OLDEST)}
        return tests | {name for name in names if name.lower() == "requirements.txt"}
    chosen = {name if name in names else canonicalize_name(name) for name in extras}
    if unknown := chosen.difference(names):
        raise MalformedError(
            f"the setting extras names {', '.join(sorted(unknown))}, but the project's extras, "
            f"dependency groups and requirements files are: {', '.join(names) or 'none'}"
        )
    return chosen


def _read_file(path: Path, project: ProjectMetadata, listed: RequirementList) -> None:
    read_requirements(path, project.root, listed)
    for folder, extras, marker in listed.folders:
        other = project if folder == project.root else read_project(folder)
        if other.name:
            listed.requirements.append(parse(f"{other.name}{extras} @ {folder.as_uri()} {marker}"))


def _expanded(
    requirement: Requirement, project: ProjectMetadata, target: Target
) -> list[Requirement]:
    """Expand `project[extra]` into its requirements, since the host may have only some."""
    extras = {e for e in requirement.extras if canonicalize_name(e) in project.extras}
    if requirement.name != project.name or not extras:
        return [requirement]
    rest = copy(requirement)
    rest.extras = requirement.extras - extras
    return [rest, *(each for extra in sorted(extras) for each in _extra(project, extra, target))]


def _extra(project: ProjectMetadata, extra: str, target: Target) -> list[Requirement]:
    """Return the requirements that an extra adds, without their markers."""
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
