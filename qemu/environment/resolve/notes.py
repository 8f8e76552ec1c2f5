"""What the user is told, once, about how the guest differs from the host."""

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
