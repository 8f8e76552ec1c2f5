"""Which runner a project gets, and which tools a command gets."""

import pytest

from endian.core.errors import MalformedError
from endian.qemu.environment.build_tools import tools_for
from endian.qemu.runners._build_folder import BuildFolder
from endian.qemu.runners.choice import choose_runner, sources_folder

TEXTS = {"CMakeLists.txt": "PROJECT (a)", "meson.build": "project('a')", "src/CMakeLists.txt": ""}


def project(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(TEXTS.get(name, "def test_it(): pass"))
    return folder


@pytest.mark.parametrize(
    ("names", "start", "runner"),
    [
        ("test_a.py", ".", "pytest"),
        ("CMakeLists.txt src/CMakeLists.txt", "src", "ctest"),
        ("CMakeLists.txt scripts/test_a.py third_party/test/a_test.py", ".", "ctest"),
        ("CMakeLists.txt tests/test_a.py", ".", "pytest"),
        ("meson.build setup.py src/a/tests/test_a.py", ".", "pytest"),
        ("meson.build setup.py", ".", "meson"),
        ("Cargo.toml CMakeLists.txt", ".", "cargo"),
        ("Cargo.toml python/setup.py python/tests/test_a.py", "python", "pytest"),
    ],
)
def test_the_runner_follows_the_files(tmp_path, names, start, runner):
    found = choose_runner(project(tmp_path, names) / start, "auto")
    assert found == (runner, tmp_path / start if runner == "pytest" else tmp_path)


def test_a_project_with_only_a_makefile_is_sent_to_endian_run(tmp_path):
    with pytest.raises(MalformedError, match="no runner for Make"):
        choose_runner(project(tmp_path, "Makefile"), "auto")
    assert choose_runner(project(tmp_path, "tests/test_a.py"), "auto") == ("pytest", tmp_path)


def test_build_files_may_have_a_folder_of_their_own(tmp_path):
    for name in "build/cmake", "examples":
        project(tmp_path / name, "CMakeLists.txt")
    assert choose_runner(tmp_path, "auto") == ("ctest", tmp_path / "build/cmake")
    assert sources_folder(tmp_path / "build/cmake") == tmp_path / "build/cmake"
    (tmp_path / "build/cmake/CMakeLists.txt").write_text("project(a)\nadd_library(a ../../a.c)")
    assert sources_folder(tmp_path / "build/cmake") == tmp_path
    assert choose_runner(project(tmp_path, "setup.py"), "auto") == ("pytest", tmp_path)


def test_a_named_runner_needs_its_file(tmp_path):
    project(tmp_path, "CMakeLists.txt tests/test_a.py")
    assert choose_runner(tmp_path, "ctest") == ("ctest", tmp_path)
    with pytest.raises(MalformedError, match=r"no Cargo\.toml"):
        choose_runner(tmp_path, "cargo")


@pytest.mark.parametrize(
    ("argv", "tools"),
    [
        (["sh", "-c", "./configure && make check"], {"cc", "configure", "meson"}),
        (["gfortran", "a.f90"], {"gfortran", "meson"}),
        (["bash"], {"meson"}),
        (["python3", "-c", "make cargo"], set()),
    ],
)
def test_the_tools_of_a_command(tmp_path, argv, tools):
    assert tools_for(argv, project(tmp_path, "meson.build")) == tools


def test_a_build_folder_loses_what_tests_wrote(tmp_path):
    folder = BuildFolder(tmp_path / "s390x")
    assert not folder.begin_build("recipe", {})
    project(folder.path, "program data")
    folder.end_build(is_configured=True)
    project(folder.path, "made/by/a/test")
    assert folder.begin_build("recipe", {})
    assert sorted(path.name for path in folder.path.iterdir()) == ["data", "program"]
    folder.end_build(is_configured=True)
    (folder.path / "data").write_text("changed by a test")
    assert not folder.begin_build("recipe", {})
    assert [path.name for path in folder.path.iterdir()] == ["program"]
    assert not folder.begin_build("another recipe", {}) and not any(folder.path.iterdir())


def test_a_build_folder_is_configured_again_for_a_new_file_or_one_that_it_read(tmp_path):
    def is_configured(sources, read=()):
        folder = BuildFolder(tmp_path / "s390x")
        found = folder.begin_build("recipe", sources)
        folder.note_configured(read)
        folder.end_build(is_configured=True)
        return found

    assert not is_configured({"a.c": 1, "t/data": 1}, ["/project/t/data"])
    assert is_configured({"a.c": 2, "t/data": 1})
    assert not is_configured({"a.c": 2, "t/data": 2})
    assert not is_configured({"a.c": 2, "t/data": 2, "b.c": 1})
