"""Finding where the guest would run Python in place of code that is compiled on the host."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu.environment.crossbuild.built import FinishedBuild
from endian.qemu.environment.crossbuild.error_excerpt import excerpt
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.tree import extension_modules

# mypyc names its shared runtime by a hash that depends on its own version.
_HELPER = re.compile(r"[0-9a-f]{20}__mypyc")


def missing_modules(on_host: Iterable[str], site: Path | None) -> list[str]:
    """Return the host's compiled modules that the build in `site` lacks."""
    made = set()
    if site:
        made = extension_modules(site, (str(path.relative_to(site)) for path in site.rglob("*.so")))
    return sorted(module for module in set(on_host) - made if not _HELPER.fullmatch(module))


def not_accepted(name: str, modules: Iterable[str], accepted: Sequence[str]) -> list[str]:
    """Return the modules of the project `name` that accept-fallback does not cover."""
    return sorted(module for module in modules if not {module, name}.intersection(accepted))


def check_project(
    name: str,
    on_host: set[str],
    built: FinishedBuild | None,
    accepted: Sequence[str],
    machine: str,
    *,
    has_sources: bool,
) -> list[str]:
    """Fail if the host has a compiled module that `built` lacks, or return lines for the summary.

    A project that has no sources to compile is not expected to make a module.
    """
    missing = missing_modules(on_host, built.site if built else None)
    cause = "".join(f"; {sentence}" for sentence in built.missing) if built else ""
    refused = not_accepted(name, missing, accepted)
    if refused:
        why = "the project declares no build that could make it"
        if built:
            why = f"the build did not make it (the log is {built.log}){cause}"
        raise HostError(
            f"{_brief(refused)} is compiled on this machine but not for {machine}, so the tests "
            f"would not test it: {why}. If a variable or a library turns it on, set that in "
            f'[tool.endian]; to test without it, set accept-fallback = ["{refused[0]}"] there'
            + (excerpt(built.log.read_bytes()) if built else "")
        )
    if missing:
        return [f"{_brief(missing)} is not compiled for {machine}, as accept-fallback allows"]
    if built and (has_sources or cause) and not any(built.site.rglob("*.so*")):
        return [f"the build of {name} made no extension module{cause}; see {built.log}"]
    return []


def check_dependencies(
    names: Iterable[str], host: HostPackages, sites: Sequence[Path], machine: str
) -> list[str]:
    """Return a line for each package that has compiled modules on the host, and none in `sites`."""
    lines = []
    for name in sorted(host.packages.keys() & names):
        package = host.packages[name]
        tops = {re.split("[/.]", path)[0] for path in package.files if path.endswith(".so")}
        patterns = [pattern for top in tops for pattern in (f"{top}.*so", f"{top}/**/*.so")]
        if any(any(site.glob(pattern)) for site in sites for pattern in patterns):
            continue
        if modules := sorted(package.extensions):
            lines.append(f"{name} runs without its compiled {_brief(modules)} on {machine}")
    return lines


def _brief(modules: Sequence[str]) -> str:
    return f"{modules[0]} (and {len(modules) - 1} more)" if len(modules) > 1 else modules[0]
