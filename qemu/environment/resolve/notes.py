"""What the user is told about how the guest differs from the host."""

from collections.abc import Container, Mapping

from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.installed import Installed
from endian.qemu.environment.discovery.requirements import version_of
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.failures import workarounds
from endian.qemu.environment.resolve.plan import PackagePlan

_FROM = {"debian": "from Debian", "wheel": "a wheel", "source": "built from source"}
_MOST_LISTED = 6


def differences(
    plan: PackagePlan, host: HostPackages, target: Target, imported: Container[str] | None = None
) -> list[str]:
    """Return a line for Python, for each package at another version, and for each left out.

    With `imported`, long lists are cut short, and only those packages are named as left out.
    """
    most = None if imported is None else _MOST_LISTED
    lines, changed, added = [], [], []
    if host.python_version != target.python_version:
        there = f"Python is {target.python_version} on {target.machine}"
        lines.append(f"{there}, {host.python_version} here")
    for pick in plan.named("debian", "wheel", "source"):
        here = host.packages.get(pick.name)
        if here is None:
            added.append(f"{pick.name} {pick.version}")
        elif _differs(pick.version, here):
            there = f"{pick.name} is {pick.version} on {target.machine} ({_FROM[pick.source]})"
            changed.append(f"{there}, {here.version} here")
    lines += _cut(changed, most, "{} more packages have other versions")
    if added:
        names = ", ".join(_cut(added, most, "and {} more"))
        lines.append(f"on {target.machine} but not installed here: {names}")
    missing = [
        f"{name} is left out, so tests that need it skip or fail: {problem}. {workarounds(name)}"
        for name, problem in sorted(plan.left_out.items())
        if imported is None or name in imported
    ]
    return lines + _cut(missing, most, "{} more packages are left out")


def other_versions(
    versions: Mapping[str, str], host: HostPackages, machine: str
) -> dict[str, list[str]]:
    """Describe each of the guest's `versions` that differs from the host's, with its modules."""
    lines = {}
    for name in sorted(versions.keys() & host.packages.keys()):
        package = host.packages[name]
        if _differs(versions[name], package):
            setting = f'python-packages = ["{name}=={package.version.public}"]'
            line = (
                f"{name} is {versions[name]} on {machine} but {package.version} here; "
                f"{setting} in [tool.endian] gets that version"
            )
            lines[line] = sorted({module.partition(".")[0] for module in package.modules})
    return lines


def missed(name: str, plan: PackagePlan, machine: str) -> str:
    """Return the line for a package of the host that the guest lacks, and has looked for."""
    reason = plan.left_out.get(name) or (
        "nothing showed that the tests use it. The next run brings it if it can, and "
        f'python-packages = ["{name}"] in [tool.endian] brings it from the start'
    )
    return f"{name} was looked for on {machine}, but is not in the guest: {reason}"


def _differs(version: str, package: Installed) -> bool:
    """Whether the versions differ, ignoring a local label such as the `+cpu` of 2.1+cpu."""
    return version_of(version_of(version).public) != version_of(package.version.public)


def _cut(items: list[str], most: int | None, rest: str) -> list[str]:
    if most is None or len(items) <= most + 1:
        return items
    return [*items[:most], f"{rest.format(len(items) - most)} (-v lists them)"]
