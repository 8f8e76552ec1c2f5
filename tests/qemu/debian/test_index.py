"""Indexes and dependencies."""

import pytest

from endian.core.errors import HostError
from endian.qemu.debian.index import DebianIndex, Package

pytest.importorskip("debian")

from endian.qemu.debian.resolve import closure


def index(*entries):
    """Each entry is `name version`, and then any more lines."""
    stanzas = []
    for entry in entries:
        head, _, rest = entry.partition("\n")
        name, version = head.split()
        stanzas.append(
            f"Package: {name}\nVersion: {version}\nArchitecture: s390x\nFilename: {name}.deb\n"
            f"SHA256: {'0a' * 32}\nSize: 1\nDescription: x\n Package: decoy\n{rest}".strip()
        )
    return DebianIndex("Debian tiny", "s390x", "\n\n".join(stanzas).encode())


def chosen(packages, *names):
    return [f"{package.name} {package.version}" for package in closure(packages, names)]


def test_look_up():
    packages = index("a 1.9", "a 1.10\nProvides: mta, abi (= 3)", "b 2\nProvides: abi-2")
    assert packages.get("a").version == "1.10"
    assert packages.get("a").provided == {"mta": None, "abi": "3"}
    assert [package.name for package in packages.providers("abi")] == ["a"]
    assert packages.names() == ["a", "b"]
    assert "decoy" not in packages


@pytest.mark.parametrize(
    ("version", "upstream"),
    [
        ("1:2.4.6+ds-5+b1", "2.4.6"),
        ("1.23.2+dfsg-6.1", "1.23.2"),
        ("2.0.8+dfsg1-2", "2.0.8"),
        ("3.0+really2.9-1", "2.9"),
        ("14.2", "14.2"),
    ],
)
def test_upstream_version(version, upstream):
    assert Package("a", version, "all", "", "", 1).upstream_version == upstream


def test_the_closure_follows_both_kinds_of_dependency_and_cycles():
    packages = index(
        "a 1\nPre-Depends: b:any\nDepends: c,\n d", "b 1\nDepends: a", "c 1", "d 1", "e 1"
    )
    assert chosen(packages, "a") == ["a 1", "b 1", "c 1", "d 1"]


def test_an_alternative_that_is_needed_anyway_settles_a_choice():
    packages = index("a 1\nDepends: big | small, b", "b 1\nDepends: small", "big 1", "small 1")
    assert chosen(packages, "a") == ["a 1", "b 1", "small 1"]


def test_versions_choose_among_alternatives_and_providers():
    packages = index(
        "a 1\nDepends: old (>= 2) | abi (>= 3), twice (<< 2~)",
        "old 2~rc1",
        "unversioned 9\nProvides: abi",
        "new 1\nProvides: abi (= 3)",
        "twice 1",
        "twice 2",
    )
    assert chosen(packages, "a") == ["a 1", "new 1", "twice 1"]


def test_tools_for_maintainer_scripts_come_only_when_named():
    packages = index("a 1\nDepends: dpkg (>= 1), debconf | debconf-2.0", "dpkg 1")
    assert chosen(packages, "a") == ["a 1"]
    assert chosen(packages, "a", "dpkg") == ["a 1", "dpkg 1"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("python3-nunpy", "no s390x package python3-nunpy; did you mean python3-numpy"),
        ("numpy", "did you mean python3-numpy"),
        ("python3-numpy", r"package libblas \(>= 3\), which python3-numpy needs"),
    ],
)
def test_a_missing_package_is_named(name, message):
    with pytest.raises(HostError, match=message):
        closure(index("python3-numpy 1\nDepends: libblas (>= 3)"), [name])
