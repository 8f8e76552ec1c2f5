"""What files alone show of the system libraries, programs and repository that a project uses."""

import struct

import pytest

from endian.qemu.elf import linked_libraries
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.host_system import HostLibraries, host_links
from endian.qemu.environment.discovery.imports import import_digest
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.discovery.repository import asks_git, has_scm_version
from tests.qemu.environment.packages import install, write


def library(*needed, order="<"):
    """An ELF file with one loaded segment, at the address 0x1000, and a dynamic one."""
    strings = b"".join(name.encode() + b"\0" for name in needed)
    entries = [(1, strings.index(name.encode() + b"\0")) for name in needed]
    size = 16 * (len(entries) + 1)
    entries.append((5, 0x1000 + 176 + size))
    head = b"\x7fELF\x02" + (b"\x01" if order == "<" else b"\x02")
    parts = [head, struct.pack(f"{order}26xQ14xHH6x", 64, 56, 2)]
    for segment in [(1, 0, 0x1000, 176 + size + len(strings)), (2, 176, 0x1000 + 176, size)]:
        parts.append(struct.pack(f"{order}I4xQQ8xQ16x", *segment))
    return b"".join([*parts, *(struct.pack(f"{order}qQ", *e) for e in entries), strings])


@pytest.mark.parametrize("order", "<>")
def test_links_are_read_in_either_byte_order(tmp_path, order):
    whole = library("libwave.so.2", "libc.so.6", order=order)
    write(tmp_path, {"whole": whole, "cut": whole[:100], "empty": b""})
    assert linked_libraries(tmp_path / "whole") == ["libwave.so.2", "libc.so.6"]
    assert linked_libraries(tmp_path / "cut") == linked_libraries(tmp_path / "empty") == []


def test_a_library_that_was_linked_by_its_path_gives_its_name(tmp_path):
    write(tmp_path, {"a.so": library("/build/libown.so", "$ORIGIN/libnear.so")})
    assert linked_libraries(tmp_path / "a.so") == ["libown.so", "libnear.so"]


def test_the_hosts_build_names_its_libraries_but_not_its_own(tmp_path):
    files = {
        "demo/_a.so": library("libc.so.6", "libwave.so.2", "libown.so", "libogg-0a1b2c3d.so.0.8"),
        "demo/libown.so": library("libstdc++.so.6"),
        "demo.libs/libogg-0a1b2c3d.so.0.8": library("libdeep.so.1"),
    }
    install(tmp_path / "site", "demo", "1", files=files)
    found = host_links("demo", tmp_path, [], HostPackages([tmp_path / "site"]))
    assert [(w.name, w.guess) for w in found] == [("libogg.so.0.8", True), ("libwave.so.2", False)]


def test_what_code_loads_or_starts_counts_if_the_host_has_it(tmp_path):
    files = {
        "a.py": """
            ffi.dlopen(find_library("wave9") or "libwave9.so")
            find_library('brought9'), find_library("CoreAudio9"), CDLL("libabsent9.so.1")
            subprocess.run(["cat"])
        """,
        "tests/test_a.py": "subprocess.run(['sh', '-c', '']), os.system('absent9 -v')",
    }
    write(tmp_path, {**files, "lib/libwave9.so": "", "lib/libwave9.so.3": ""})
    found = HostLibraries(str(tmp_path)).used_by(tmp_path, files, ["data/libbrought9_x86_64.so"])
    assert [want.name for want in found] == ["libbrought9.so.", "libwave9.so.3", "sh"]


def test_a_new_load_is_a_change_of_needs(tmp_path):
    write(tmp_path, {"a.py": "CDLL('liba.so.1')", "b.py": "CDLL('libb.so.1')"})
    assert import_digest(tmp_path / "a.py") != import_digest(tmp_path / "b.py")


@pytest.mark.parametrize(
    ("files", "asks", "versioned"),
    [
        ({"p/.git": "gitdir: /elsewhere", "p/setup.py": "import versioneer"}, True, True),
        ({"p/.git/HEAD": "", "p/pyproject.toml": "# hatch-vcs"}, True, True),
        ({"p/.git/HEAD": "", "p/setup.py": "url = 'github.com'"}, False, True),
        ({".git/HEAD": "", "p/pyproject.toml": "tool.setuptools_scm.root = '..'"}, True, True),
        ({".git/HEAD": "", "p/pyproject.toml": "[tool.setuptools_scm]"}, True, False),
        ({".git/HEAD": "", "p/PKG-INFO": "", "p/setup.py": "import versioneer"}, False, False),
    ],
)
def test_a_build_that_asks_git_is_known_by_its_files(tmp_path, files, asks, versioned):
    project = read_project(write(tmp_path, files) / "p")
    assert (asks_git(project), has_scm_version(project)) == (asks, versioned)
