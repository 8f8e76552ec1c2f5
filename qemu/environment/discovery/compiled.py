"""Finds a checkout's compiled parts, from what it declares and from what the host has built."""

import re
from collections.abc import Sequence

from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.tree import COMPILABLE, extension_modules, is_test

_COMPILES = re.compile(
    rb"\b(g?cc|clang|cargo|c?make|cffi|[cC]ython\w*|mypyc\w*|Extension|build_ext|EXT_SUFFIX"
    rb"|infer_tag|pure_python|f2py)\b"
)


def host_extensions(project: ProjectMetadata, files: Sequence[str], host: HostPackages) -> set[str]:
    """Return the project's compiled modules on the host, whether installed or built in place."""
    here = host.packages.get(str(project.name))
    found = set(here.extensions) if here and not here.in_checkout else set()
    tag = "cpython-" + host.python_version.replace(".", "")
    for_host = re.compile(rf"(^|/)\w+(\.abi3|\.{tag}-(?!s390x)[^/]*)?\.so$")
    libraries = [path for path in files if for_host.search(path) and not is_test(path)]
    for root in project.import_roots or ["."]:
        prefix = "" if root == "." else f"{root}/"
        inside = (path.removeprefix(prefix) for path in libraries if path.startswith(prefix))
        packages = {
            path.removeprefix(prefix).rpartition("/")[0] for path in files if path.endswith(".py")
        }
        # A library outside the Python packages is build output or vendored, and is not imported.
        beside_code = (p for p in inside if "/" not in p or p.partition("/")[0] in packages)
        found |= extension_modules(project.root / root, beside_code)
    return found


def may_compile(project: ProjectMetadata, files: Sequence[str]) -> bool:
    return project.compiled or any(COMPILABLE.search(path) and not is_test(path) for path in files)


def needs_building(project: ProjectMetadata, files: Sequence[str], host: HostPackages) -> bool:
    here = host.packages.get(str(project.name))
    if project.compiled or (here and here.source == project.root and here.compiled):
        return True
    if host_extensions(project, files, host):
        return True
    # A build hook can do anything, so it is run if there is any sign that it compiles something.
    hooks = [project.root / name for name in project.hooks]
    return bool(hooks) and (
        may_compile(project, files)
        or any(_COMPILES.search(hook.read_bytes()) for hook in hooks if hook.is_file())
    )
