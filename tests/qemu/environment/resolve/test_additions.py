"""From what is wanted to Debian's packages, on a small made-up suite."""

import gzip
import lzma
from dataclasses import replace
from types import SimpleNamespace

import pytest

from endian.qemu.debian.archive import package_index
from endian.qemu.environment.crossbuild.evidence import BuildDependencies
from endian.qemu.environment.crossbuild.failed_build import FailedBuild
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.discovery.wants import SystemNeed
from endian.qemu.environment.resolve import additions
from endian.qemu.environment.resolve.additions import Additions
from endian.qemu.environment.runtime import RuntimeNeeds
from endian.qemu.images import in_one_state
from tests.qemu.environment.packages import TARGET, write

pytestmark = pytest.mark.endian("little")

LIB = "usr/lib/s390x-linux-gnu"
CONTENTS = f"""\
bin/zap                          utils/zapper
usr/bin/wave-config              libdevel/libwave-dev
usr/include/other/private.h      libdevel/libother-dev
usr/include/s390x-linux-gnu/w.h  libdevel/libwave-dev
usr/include/twice.h              libdevel/libbulk-dev,libdevel/libother-dev
{LIB}/app/libplugin.so           utils/zapper
{LIB}/cmake/Wave/WaveConfig.cmake libdevel/libwave-dev
{LIB}/libwave-0.so.2             libs/libwave-0-2
{LIB}/libwave.so                 libdevel/libwave-dev
{LIB}/other/serial/libother.so   libdevel/libother-dev
{LIB}/pkgconfig/wave-0.1.pc      libdevel/libwave-dev
"""
SOURCES = """\
Package: pydemo
Binary: python3-demo, python-demo-doc
Build-Depends: debhelper-compat (= 13), libpython3-all-dev, libbulk-dev <!nocheck>,
 libother-dev (>= 1) | libbulk-dev
"""
INDEXES = {
    "main/Contents-s390x.gz": gzip.compress(CONTENTS.encode()),
    "main/Contents-all.gz": gzip.compress(b"usr/include/only.h   libdevel/libonly-dev\n"),
    "main/source/Sources.xz": lzma.compress(SOURCES.encode()),
}


@pytest.fixture(autouse=True)
def suite(mirror):
    for name in (
        "zapper",
        "libother-dev",
        "libonly-dev",
        "libwave-0-2",
        "libpython3-all-dev",
        "git",
    ):
        mirror.add(name)
    mirror.add("libwave-dev", depends="libwave-0-2 (= 1.0-1)")
    mirror.add("libbulk-dev", depends="libwave-dev, zapper, git")
    mirror.publish(indexes=INDEXES)


@pytest.fixture
def new(settings, tmp_path):
    return lambda given=settings: Additions(given, "s390x", tmp_path, build=True)


def catalogues(mirror):
    return [path.rpartition("/")[2] for path in mirror.requests if path.endswith(tuple(INDEXES))]


def test_each_kind_of_want_finds_its_package(new, mirror):
    expected = {
        SystemNeed("header", "w.h"): ["libwave-dev"],
        SystemNeed("header", "twice.h"): ["libother-dev"],
        SystemNeed("header", "only.h"): ["libonly-dev"],
        SystemNeed("header", "private.h"): [],
        SystemNeed("header", "other/private.h"): ["libother-dev"],
        SystemNeed("pkg-config module", "wave-0.1"): ["libwave-dev"],
        SystemNeed("CMake package", "Wave"): ["libwave-dev"],
        SystemNeed("library", "libwave-0.so.1"): ["libwave-0-2"],
        SystemNeed("library", "libwave.so"): ["libwave-dev"],
        SystemNeed("library to link", "libwave-0.so.1"): ["libwave-dev"],
        SystemNeed("library to link", "libother.so"): ["libother-dev"],
        SystemNeed("library to link", "libplugin.so"): [],
        SystemNeed("program", "wave-config"): ["libwave-dev"],
        SystemNeed("external library", "wave"): ["libwave-dev"],
    }
    found = {}
    for want in expected:
        added = new()
        added.add([want], "{}")
        found[want] = added.libraries
    assert found == expected
    assert catalogues(mirror) == ["Contents-s390x.gz", "Contents-all.gz"]


def test_an_addition_is_said_once_and_remembered(new, mirror, capsys):
    added = new()
    assert added.add([SystemNeed("library to link", "libwave-0.so.2")], "it links {}")
    assert catalogues(mirror) == []
    assert added.add([SystemNeed("program", "zap")], "it starts {}")
    assert "adding libwave-dev (0.0 MB): it links the library libwave-0" in capsys.readouterr().err
    added.remember()
    later = new()
    later.recall()
    assert (later.libraries, later.programs) == (["libwave-dev"], ["zapper"])
    assert capsys.readouterr().err == ""


def test_a_large_guess_is_named_and_not_made(new, monkeypatch):
    monkeypatch.setattr(additions, "LARGEST_GUESSES", 100)
    added, want = new(), SystemNeed("header", "w.h", guess=True)
    assert not added.add([want], "{}")
    assert 'add "libwave-dev" to debian-packages' in added.lacking[want]
    assert added.add([replace(want, guess=False)], "{}")
    assert added.lacking == {}


@pytest.mark.parametrize("fault", [404, "flip"])
def test_without_a_sound_catalogue_names_are_guessed(new, mirror, fault):
    mirror.faults["Contents"] = [fault] * 20
    added, unknown = new(), SystemNeed("header", "w.h")
    added.add([SystemNeed("header", "other/private.h"), unknown], "{}")
    assert added.libraries == ["libother-dev"]
    assert "the header w.h cannot be looked up (cannot get" in added.lacking[unknown]


def test_a_catalogue_that_has_left_the_mirror_moves_the_packages_on_too(new, mirror, settings):
    package_index(settings)
    mirror.add("libnew-dev")
    moved = gzip.compress(b"usr/include/w.h  libdevel/libnew-dev\n")
    mirror.publish(indexes={"main/Contents-s390x.gz": moved})

    def work():
        added = new()
        added.add([SystemNeed("header", "w.h")], "{}")
        return added.libraries

    assert in_one_state(settings, work) == ["libnew-dev"]


def test_what_a_lock_lacks_is_kept_for_the_next_lock(new, tmp_path):
    from endian.cli import main
    from endian.settings import load_settings

    assert main(["image", "lock"]) == 0
    added, want = new(load_settings()), SystemNeed("header", "w.h")
    assert not added.add([want], "{}")
    assert added.lacking[want].endswith("endian.lock lacks; run `endian image lock` to add it")
    assert not added.settled
    added.remember(proven=False)
    unlocked = new()
    unlocked.recall()
    assert unlocked.libraries == ["libwave-dev"]


@pytest.fixture
def evidence(settings, tmp_path):
    pyproject = """
        project.name = "demo"
        [external]
        build-requires = ["dep:virtual/compiler/c", "pkg:generic/zap"]
        host-requires = ["dep:generic/bulk@>=1; sys_platform == 'win32'"]
    """
    project = read_project(write(tmp_path / "demo", {"pyproject.toml": pyproject}))
    sources = SimpleNamespace(debian=SimpleNamespace(candidates=lambda name: ()))
    planner = SimpleNamespace(settings=settings, target=TARGET, sources=sources)
    return BuildDependencies(project, planner, [SystemNeed("library to link", "libwave-0.so.2")])


def test_evidence_is_used_in_order_of_trust(evidence, tmp_path):
    asked = FailedBuild(b"a.c:1:10: fatal error: only.h: No such file or directory", [], tmp_path)
    added = evidence.added
    rounds = [added.libraries + added.programs]
    while evidence.widen(asked, []):
        rounds.append(added.libraries + added.programs)
    assert rounds == [
        ["libwave-dev"],
        ["libwave-dev", "libonly-dev"],
        ["libwave-dev", "libonly-dev", "zapper"],
        ["libwave-dev", "libonly-dev", "libother-dev", "zapper"],
    ]


def test_a_typo_in_the_source_is_no_reason_to_guess(evidence, tmp_path, mirror):
    assert not evidence.widen(FailedBuild(b"a.c:3:1: error: expected ';'", [], tmp_path), [])
    assert catalogues(mirror) == []


@pytest.mark.parametrize(("folder", "warned"), [("conda/lib", False), ("usr/lib", True)])
def test_a_library_of_the_hosts_environment_is_no_reason_to_warn(
    settings, tmp_path, folder, warned
):
    write(tmp_path, {f"{folder}/libopenblasp-r0.3.30.so": ""})
    image = SimpleNamespace(architecture="s390x", root=tmp_path / "image", packages={})
    needs = RuntimeNeeds(settings, image, tmp_path, HostPackages([]), str(tmp_path / "conda"))
    needs.add_used(["library:libopenblasp-r0.3.30.so"])
    assert bool(needs.lacking(guesses=False) + needs.lacking(guesses=True)) == warned
