"""What the user is told, once, about how the guest differs from the host."""

from collections.abc import Mapping

from endian.qemu.environment.failures import way_out
from endian.qemu.environment.resolve.plan import PackagePlan
from endian.qemu.environment.survey.host_packages import HostPackages
from endian.qemu.environment.survey.requirements import version_of
from endian.qemu.environment.survey.target import Target

_FROM = {"debian": "from Debian", "wheel": "a wheel", "source": "built from source"}


def differences(plan: PackagePlan, host: HostPackages, target: Target) -> list[str]:
    """A line for Python, for each package at another version, and for each that is left out."""
    lines = []
    python = host.python_version
    if python != target.python_version:
        lines.append(f"Python is {target.python_version} on {target.machine}, {python} here")
    added = []
    for pick in plan.named("debian", "wheel", "source"):
        here = host.packages.get(pick.name)
        if here is None:
            added.append(f"{pick.name} {pick.version}")
        elif here.version != version_of(pick.version):
            there = f"{pick.name} is {pick.version} on {target.machine} ({_FROM[pick.source]})"
            lines.append(f"{there}, {here.version} here")
    if added:
        lines.append(f"on {target.machine} but not installed here: {', '.join(added)}")
    for name, problem in sorted(plan.left_out.items()):
        lines.append(f"{name} is left out, so its tests skip or fail: {problem}. {way_out(name)}")
    return lines


def other_versions(
    versions: Mapping[str, str], host: HostPackages, machine: str
) -> dict[str, list[str]]:
    """Describe each of the guest's `versions` that differs from the host's, with its modules."""
    lines = {}
    for name in sorted(versions.keys() & host.packages.keys()):
        package = host.packages[name]
        exact = package.version.public
        if version_of(version_of(versions[name]).public) != version_of(exact):
            line = (
                f"{name} is {versions[name]} on {machine} but {package.version} here; "
                f'python-packages = ["{name}=={exact}"] in [tool.endian] gets that version'
            )
            lines[line] = sorted({module.partition(".")[0] for module in package.modules})
    return lines
