"""What a project is found to need."""

import json

import pytest

from endian import MalformedError
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.discovery.needs import Choices, find_needs
from endian.qemu.environment.discovery.origins import Origin
from endian.qemu.environment.discovery.tree import walk
from tests.qemu.environment.packages import ELF, TARGET, X86, install, write

PLUGIN = {"entry_points.txt": "[pytest11]\nname = module\n"}
PYPROJECT = """
    [project]
    name = "app"
    dependencies = ["base"]
    [project.optional-dependencies]
    fast = ["speed>=2", "windows; os_name == 'nt'", "x86; platform_machine == 'x86_64'"]
    plots = ["charts", "absent"]
    test = ["app[fast]", "mock"]
    docs = ["sphinx"]
    [dependency-groups]
    shared = ["freezer"]
    tests = [{include-group = "shared"}]
    test-min = ["charts==0.1"]
    dev = ["linter", "absl-py", "pytest-timeout"]
"""


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site-packages"


@pytest.fixture
def needs(tmp_path, site):
    def find(files, **choices):
        root = write(tmp_path / "project", files)
        return find_needs(
            read_project(root), walk(root), HostPackages([site]), TARGET, Choices(**choices)
        )

    return find


def names(requirements):
    return {str(requirement) for requirement in requirements}


def test_extras_groups_and_files_for_tests_are_taken_and_others_as_installed(needs, site):
    for name in ("charts", "sphinx", "linter"):
        install(site, name, "1.0")
    files = {
        "pyproject.toml": PYPROJECT,
        "requirements-test.txt": "listed<3\nendian[qemu]",
        "docs/requirements.txt": "theme",
        "tests/test_a.py": "from absl import testing",
    }
    found = needs(files)
    assert names(found.required) == {"pytest", "app"}
    assert names(found.optional) == {"charts"}
    assert names(found.spare) == {"speed>=2", "mock", "freezer", "listed<3", "absl-py"}
    assert names(found.inferred) == set()


def test_where_the_project_is_installed_nothing_that_the_host_lacks_is_added(needs, site):
    for name in ("app", "speed"):
        install(site, name, "2.0")
    found = needs({"pyproject.toml": PYPROJECT, "tests/test_a.py": "import mock, absl"})
    assert (names(found.optional), found.spare) == ({"speed>=2"}, [])


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        *((name, True) for name in ("docker", "formats", "circuit", "device", "test-minio")),
        *((name, False) for name in ("docs", "doc", "dev_tools", "typing", "pre-commit")),
    ],
)
def test_a_list_is_judged_by_whole_words(needs, site, name, taken):
    install(site, "a", "1")
    found = needs({"pyproject.toml": f"dependency-groups.{name} = ['a']"})
    assert names(found.optional) == ({"a"} if taken else set())


def test_a_file_that_was_not_chosen_has_no_effect(needs):
    files = {
        "requirements-docs.txt": "--no-index\n-c pins.txt\n-e ./theme\nsecret\n",
        "requirements-gpu.txt": "--index-url http://127.0.0.1/gpu\n-r gone.txt\n",
        "requirements-old.txt": b"caf\xe9 =>",
        "pins.txt": "six<1",
        "theme/pyproject.toml": "[broken",
        "test_a.py": "import secret",
    }
    found = needs(files)
    assert (found.index_options, found.local, found.spare) == ([], {}, [])
    assert "six<1" not in names(found.constraints)
    with pytest.raises(MalformedError, match=r"gone\.txt"):
        needs(files, extras=["requirements-gpu.txt"])


def test_plugins_are_the_hosts_whatever_the_lists_pin(needs, site):
    install(site, "pytest-here", "2.0", info=PLUGIN)
    install(site, "pytest", "9.0")
    listed = "pytest==8.0\npytest-here==1.0\npytest-absent==1.0\n-c pins.txt"
    found = needs({"requirements-test.txt": listed, "pins.txt": "pytest-here<2"})
    assert names(found.everything) == {"pytest", "pytest-here"}
    assert "pytest-here<2" not in names(found.constraints)


def test_a_pin_that_the_host_does_not_meet_holds_only_if_the_settings_chose_it(needs, site):
    install(site, "a", "2.0")
    files = {"requirements/tests.txt": "a==1.0", "requirements/tests37.txt": "b"}
    assert names(needs(files).everything) == {"pytest", "a"}
    assert names(needs(files, extras=["requirements/tests.txt"]).optional) == {"a==1.0"}


def test_what_the_native_run_used_is_inferred(needs, site):
    install(site, "data-files", "1.0")
    assert names(needs({}, used=["Data_Files", "gone"]).inferred) == {"data-files"}


def test_a_pytest_that_predates_the_guests_python_is_ruled_out(needs):
    [bound] = (r for r in needs({}).constraints if r.name == "pytest" and TARGET.applies(r))
    assert list(bound.specifier.filter(["7.2.1", "7.4.4"])) == ["7.4.4"]


def test_the_setting_chooses_the_extras(needs):
    assert names(needs({"pyproject.toml": PYPROJECT}, extras=["Docs"]).optional) == {"sphinx"}
    with pytest.raises(MalformedError, match=r"extras names tset, but .* test, "):
        needs({"pyproject.toml": PYPROJECT}, extras=["tset"])


def test_without_metadata_the_imports_and_the_hosts_plugins_count(needs, site):
    for name in (
        "numpy",
        "second",
        "lazy",
        "optional",
        "unused",
        "benchmarked",
        "helper",
        "json",
        "fix",
    ):
        install(site, name, "1.0")
    install(site, "PyYAML", "1.0", files={"yaml/__init__.py": ""})
    install(site, "protobuf", "1.0", files={"google/protobuf/__init__.py": ""})
    install(site, "google-auth", "1.0", files={"google/auth/__init__.py": ""})
    install(site, "plugin", "1.0", info=PLUGIN)
    install(site, "endian", "1.0", ["onnx"], info=PLUGIN)
    source = (
        "import numpy as np, second\r\nimport helper, json, missing\r\nfrom google import protobuf"
    )
    files = {
        "test_a.py": source.encode("utf-8-sig"),
        "helper.py": "def f():\n    import lazy.sub\n    from yaml import load\n",
        "conftest.py": "x = pytest.importorskip('optional')\nfrom . import unused",
        "tests/conftest.py": "pytest_plugins = ['fix.tures']",
        "benchmarks/run.py": "import benchmarked",
    }
    expected = {"numpy", "second", "lazy", "optional", "pyyaml", "protobuf", "plugin", "fix"}
    assert names(needs(files).inferred) == expected


def test_what_a_child_process_is_told_to_import_counts(needs, site):
    for name in "abc":
        install(site, name, "1", tag=X86)
    source = "run([python, '-c', 'import a']), run([python, '-m', 'b.tool']), run(['c'])"
    assert names(needs({"test_it.py": source}).inferred) == {"a", "b"}


def test_editable_installs_lead_to_their_source(needs, site, tmp_path):
    other = write(tmp_path / "other é", {"pyproject.toml": "[project]\nname = 'base'"})
    origin = json.dumps({"url": other.as_uri(), "dir_info": {"editable": True}})
    install(site, "base", "1.0", info={"direct_url.json": origin})
    assert needs({"pyproject.toml": PYPROJECT}).local["base"].root == other


def test_so_does_a_checkout_on_the_path(tmp_path):
    root = write(tmp_path, {"setup.py": "", "src/old.egg-info/PKG-INFO": "Version: 1"})
    assert HostPackages([root / "src"]).packages["old"].source == root


@pytest.mark.parametrize(
    ("options", "compiled"),
    [
        ({}, False),
        ({"tag": X86}, True),
        ({"files": {"p/helper": ELF}}, False),
        ({"files": {"p/m.cpython-311-x86_64-linux-gnu.so": ELF}}, True),
        ({"files": {"p/tool": ELF}, "info": {"WHEEL": "Tag: py3-none-linux_x86_64"}}, True),
        ({"info": {"WHEEL": "Tag: cp311-cp311-linux_x86_64"}}, False),
    ],
)
def test_a_package_is_compiled_if_it_needs_machine_code(site, options, compiled):
    install(site, "p", "1.0", **options)
    assert HostPackages([site]).packages["p"].compiled is compiled


def test_a_distributions_package_needs_no_record(site):
    files = {"Old-1.0.egg-info/PKG-INFO": "Name: Old\nVersion: 1.0\n", "old/_c.so": ELF}
    old = HostPackages([write(site, files)]).packages["old"]
    assert (str(old.version), old.compiled) == ("1.0", True)


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PYPROJECT + "tests-plots = ['app[plots]']"},
        {"pyproject.toml": PYPROJECT, "requirements-test.txt": "-e .[plots]"},
    ],
)
def test_a_list_that_names_an_extra_brings_only_what_the_host_has_of_it(needs, site, files):
    for name in ("app", "charts"):
        install(site, name, "2.0")
    found = needs(files)
    assert {r.name for r in found.optional} == {"app", "charts"}
    assert not any(r.extras for r in found.optional) and not found.spare


@pytest.mark.parametrize("source", ["workspace = true", "path = '../gone'"])
def test_only_a_source_release_takes_an_absent_neighbour_from_the_index(needs, site, source):
    files = {"pyproject.toml": f"{PYPROJECT}[tool.uv.sources]\n    base.{source}"}
    install(site, "base", "1.0")
    assert needs(files).origins == {"base": Origin()}
    assert needs(files | {"PKG-INFO": "Metadata-Version: 2.1\nName: app\nVersion: 1"}).origins == {}


def test_a_file_that_gives_the_dependencies_is_an_input_whatever_its_name(needs, tmp_path):
    text = """
        project = {name = "app", dynamic = ["dependencies"]}
        tool.setuptools.dynamic.dependencies.file = ["requirements.in"]
    """
    found = needs({"pyproject.toml": text, "requirements.in": "six"})
    assert tmp_path / "project/requirements.in" in found.files


@pytest.mark.parametrize(
    "files",
    [
        {
            "pyproject.toml": """
                project = {name = "app", dynamic = ["dependencies", "optional-dependencies"]}
                [tool.setuptools.dynamic]
                dependencies.file = "main.in"
                optional-dependencies.test.file = ["more.in"]
            """
        },
        {
            "setup.cfg": """
                [metadata]
                name = app
                [options]
                install_requires = file: main.in
                [options.extras_require]
                test = file: absent.in, more.in
            """
        },
    ],
)
def test_requirements_that_setuptools_reads_from_files(needs, files):
    found = needs({**files, "main.in": "six", "more.in": "mock  # why"})
    assert names(found.local["app"].requires) == {"six", 'mock; extra == "test"'}


def test_a_plugin_of_the_project_is_needed_although_nothing_imports_it(needs, site):
    for name, group in {"a": "app.codecs", "b": "tool.codecs", "c": "other.codecs"}.items():
        install(site, name, "1", tag=X86, info={"entry_points.txt": f"[{group}]\nx = {name}:x"})
    found = needs({"pyproject.toml": PYPROJECT, "cli.py": "entry_points(group='tool.codecs')"})
    assert (names(found.inferred), found.others) == ({"a", "b"}, {"a", "b", "c"})


def test_what_a_compiled_package_needs_on_the_host_is_not_asked_for(needs, site):
    install(site, "tensors", "1", ["cuda-runtime"], tag=X86)
    install(site, "cuda-runtime", "1", tag=X86)
    assert names(needs({}, used=["tensors", "cuda-runtime"]).inferred) == {"tensors"}


def test_build_constraints_come_from_uvs_table_and_from_variables(needs, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_BUILD_CONSTRAINT", str(write(tmp_path, {"c.txt": "b<2"}) / "c.txt"))
    found = needs({"pyproject.toml": "tool.uv.build-constraint-dependencies = ['a<1']"})
    assert names(found.build_constraints) == {"a<1", "b<2"}


@pytest.mark.endian("little")
def test_a_host_without_pytest_gets_endians_own(site):
    install(site, "packaging", "1")
    host = HostPackages([site])
    host.borrow_test_tools()
    assert str(host.packages["pytest"].version) == pytest.__version__
    assert {"pluggy", "pytest-xdist", "execnet"} <= host.borrowed <= host.packages.keys()
    assert host.packages["packaging"].site == site


@pytest.mark.parametrize("marker", ["python_version ~= '3'", "'x' in extras"])
def test_a_marker_that_has_no_meaning_is_refused(needs, marker):
    with pytest.raises(MalformedError, match="six has an invalid marker"):
        needs({"requirements.txt": f"six; {marker}"})


def test_a_folder_for_another_system_is_not_needed(needs):
    files = {
        "requirements.txt": "./win; os_name == 'nt'\n./unix ; os_name == 'posix'",
        "win/setup.py": "setup(name='win')",
        "unix/setup.py": "setup(name='unix')",
    }
    assert set(needs(files).local) == {"unix"}
