"""What to say before a build that will take minutes."""

from collections.abc import Iterable

from endian.qemu.environment.discovery.languages import is_slow_to_build
from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.tree import is_test
from endian.qemu.environment.resolve.plan import Pick

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".pyx", ".f", ".f90")
# About a minute of one core.
_LONG_SOURCE_BYTES = 3_000_000


def of_dependency(pick: Pick, debians_version: str | None) -> str:
    if not pick.long_build:
        return ""
    fixes = [f'omit = ["{pick.name}"] does without it']
    if debians_version:
        fixes.insert(0, f'python-packages = ["{pick.name}"] accepts Debian\'s {debians_version}')
    return (
        f"{pick.name} {pick.version} must be built from source, once, which may take minutes. "
        f"In [tool.endian], {', and '.join(fixes)}; or put a wheel of it where PIP_FIND_LINKS says"
    )


def of_checkout(project: ProjectMetadata, files: Iterable[str]) -> str:
    paths = (project.root / n for n in files if n.lower().endswith(_COMPILED) and not is_test(n))
    size = sum(path.stat().st_size for path in paths if path.is_file())
    if size < _LONG_SOURCE_BYTES and not is_slow_to_build(project):
        return ""
    return (
        f"the first build of {project.name} may take minutes. Later ones compile only what "
        "changed, so keep endian's cache between CI runs"
    )
