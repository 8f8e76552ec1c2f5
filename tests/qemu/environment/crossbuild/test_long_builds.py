from endian.qemu.environment.crossbuild import long_builds
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.resolve.plan import Pick
from tests.qemu.environment.packages import write


def test_a_long_dependency_is_announced_with_debians_version_as_a_way_out():
    said = long_builds.of_dependency(Pick("numpy", "2.3.1", "source", long_build=True), "2.4.6")
    assert "numpy 2.3.1 must be built from source" in said
    assert 'python-packages = ["numpy"] accepts Debian\'s 2.4.6, and omit = ["numpy"]' in said
    assert not long_builds.of_dependency(Pick("small", "1", "source"), "1")


def test_only_a_checkout_with_much_to_compile_is_announced(tmp_path):
    files = {"small.c": "", "tests/large.c": b";" * 4_000_000, "large.cpp": b";" * 4_000_000}
    project = read_project(write(tmp_path, files))
    assert "may take minutes" in long_builds.of_checkout(project, files)
    assert not long_builds.of_checkout(project, ["small.c", "tests/large.c"])
