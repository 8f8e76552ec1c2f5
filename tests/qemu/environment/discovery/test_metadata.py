"""Reading projects and requirements files, as people write and save them."""

import codecs
from itertools import product

import pytest

from endian import MalformedError
from endian.checkout import find_root
from endian.qemu.environment.discovery.compiled import host_extensions
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.languages import unsupported_language
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.discovery.requirements import read_requirements
from endian.qemu.environment.discovery.tree import walk
from tests.qemu.environment.packages import TARGET, write

SAVED = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
}
# pip reads these too; TOML's readers do not.
SAVED_FOR_PIP = {
    **SAVED,
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "powershell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "declared": lambda text: b"# -*- coding: cp1252 -*-\n" + text.encode("cp1252"),
}


def texts(requirements):
    return [str(requirement) for requirement in requirements]


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_pyproject_is_read_however_it_was_saved(tmp_path, save):
    text = '[project]\n# café\nname = "My_Lib"\ndependencies = ["NumPy>=1"]\n'
    project = read_project(write(tmp_path, {"pyproject.toml": save(text)}))
    assert (project.name, texts(project.requires)) == ("my-lib", ["numpy>=1"])


@pytest.mark.parametrize("save", SAVED_FOR_PIP.values(), ids=SAVED_FOR_PIP)
def test_requirements_are_read_as_pip_reads_them(tmp_path, save):
    write(tmp_path, {"r.txt": save("six==1.16.0 \\\n  --hash=sha256:00\n\nattrs  # café\n")})
    found = read_requirements(tmp_path / "r.txt", tmp_path)
    assert texts(found.requirements) == ["six==1.16.0", "attrs"]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("pyproject.toml", "cp1252"),
        ("pyproject.toml", "utf-16"),
        ("setup.cfg", "cp1252"),
        ("r.txt", "cp1252"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_its_own_tool_cannot_decode_is_named(tmp_path, name, encoding):
    write(tmp_path, {"r.txt": "", name: "# café.\n".encode(encoding)})
    with pytest.raises(MalformedError, match=rf"{name}: not valid UTF-8 at byte \d; save it as"):
        read_project(tmp_path)
        read_requirements(tmp_path / "r.txt", tmp_path)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("./my wheels/X_y-1.0-py3-none-any.whl", "x-y @ {}/my%20wheels/X_y-1.0-py3-none-any.whl"),
        ("x-1.0.tar.gz[a]; os_name == 'posix'", 'x[a] @ {}/x-1.0.tar.gz ; os_name == "posix"'),
        ("http://127.0.0.1/x-1-py3-none-any.whl", "x @ http://127.0.0.1/x-1-py3-none-any.whl"),
    ],
)
def test_an_archive_is_a_requirement(tmp_path, line, expected):
    found = read_requirements(write(tmp_path, {"r.txt": line}) / "r.txt", tmp_path)
    assert texts(found.requirements) == [expected.format(tmp_path.as_uri())]


def test_poetrys_syntax(tmp_path):
    text = """
        [tool.poetry]
        name = "app"
        extras.fast = ["E"]
        scripts.tool = "app:main"
        packages = [{include = "app", from = "lib"}]
        group.test.dependencies = {f = "1.2.*", g = "^1 || ^2"}
        group.All = {include-groups = ["Test"], dependencies.h = "*"}
        [tool.poetry.dependencies]
        python = "^3.9"
        a = "^1.2.3"
        b = {version = "^0.0.3", extras = ["x"]}
        c = {version = "~1.2", python = "<3.11"}
        d = ">= 1, < 3"
        E = {version = "2.0", optional = true}
    """
    project = read_project(write(tmp_path, {"pyproject.toml": text, "lib/app.py": ""}))
    assert texts(project.requires) == [
        "a<2,>=1.2.3",
        "b[x]<0.0.4,>=0.0.3",
        'c<1.3,>=1.2; python_version < "3.11"',
        "d<3,>=1",
        'e==2.0; extra == "fast"',
    ]
    assert texts(project.groups["test"]) == ["f==1.2.*", "g"]
    assert texts(project.groups["all"]) == ["h", "f==1.2.*", "g"]
    assert (project.import_roots, project.requires_python) == (["lib"], "<4,>=3.9")
    assert project.entry_points["console_scripts"] == {"tool": "app:main"}


def test_a_requirements_file_with_options(tmp_path, monkeypatch):
    monkeypatch.setenv("WHERE", "http://127.0.0.1:1")
    files = {
        "requirements/test.txt": """
            -r "base é.txt"
            --constraint=pins.txt
            --extra-index-url ${WHERE}/simple
            -f wheels
            -e ./libs/my lib[fast]
            git+https://example.org/a.git#egg=Private_One
            --no-binary :all:
        """,
        "requirements/base é.txt": "-r test.txt\nsix; os_name != 'a/b'\n",
        "requirements/pins.txt": "six<2\n",
        "libs/my lib/setup.py": "",
        "requirements/wheels/a.whl": "",
    }
    found = read_requirements(write(tmp_path, files) / "requirements/test.txt", tmp_path)
    assert [requirement.name for requirement in found.requirements] == ["six", "private-one"]
    assert texts(found.constraints) == ["six<2"]
    assert found.folders == [(tmp_path / "libs/my lib", "[fast]", "")]
    assert found.index_options == [
        ("extra-index-url", "http://127.0.0.1:1/simple"),
        ("find-links", f"{tmp_path}/requirements/wheels"),
    ]


@pytest.mark.parametrize(
    "line",
    ["a @@ http://me:${PW}@host/a.whl", "a @@ http://me:S3cret@host/a.whl", "a @@ http://h/${PW}/"],
)
def test_a_bad_line_is_quoted_without_its_secret(tmp_path, monkeypatch, line):
    monkeypatch.setenv("PW", "S3cret")
    with pytest.raises(MalformedError, match="line 1: 'a @@ http://") as error:
        read_requirements(write(tmp_path, {"r.txt": line}) / "r.txt", tmp_path)
    assert "S3cret" not in str(error.value)


def test_a_file_of_constraints_can_be_required_too(tmp_path):
    write(tmp_path, {"r.txt": "-c base.txt\n-r base.txt", "base.txt": "six<2"})
    found = read_requirements(tmp_path / "r.txt", tmp_path)
    assert texts(found.requirements) == texts(found.constraints) == ["six<2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("six\nnumpy=>1\n", r"r\.txt, line 2: 'numpy=>1' is not"), ("-r gone.txt", r"line 1.*gone")],
)
def test_a_bad_line_is_named(tmp_path, text, message):
    with pytest.raises(MalformedError, match=message):
        read_requirements(write(tmp_path, {"r.txt": text}) / "r.txt", tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[project\n", "line 1"),
        ("[project]\ndependencies = [1]", "wrong type"),
        ("[project]\nname = 1", "wrong type"),
        ("[project]\ndependencies = ['a b']", "'a b' is not a requirement"),
        ("[dependency-groups]\na = [{include-group = 'a'}]", "a includes itself"),
    ],
)
def test_a_bad_pyproject_is_named(tmp_path, text, message):
    with pytest.raises(MalformedError, match=rf"pyproject\.toml.*{message}"):
        read_project(write(tmp_path, {"pyproject.toml": text}))


WRONG = ["3", "'a'", "[3]", "['a']", "[['a']]", "{}"]
PYPROJECT_KEYS = """
    project project.name project.version project.dynamic project.dependencies project.scripts
    project.scripts.a project.entry-points project.entry-points.a project.optional-dependencies
    project.optional-dependencies.a dependency-groups dependency-groups.a build-system
    build-system.requires build-system.build-backend build-system.backend-path tool
    tool.poetry.name tool.poetry.group tool.poetry.dependencies tool.scikit-build.wheel.packages
    tool.setuptools.package-dir tool.setuptools.package-dir."" tool.setuptools.packages.find.where
    tool.setuptools.dynamic.dependencies.file
"""
SETUP_KEYS = "name version package_dir install_requires extras_require setup_requires tests_require"


@pytest.mark.parametrize(
    ("file", "form", "keys"),
    [("pyproject.toml", "{} = {}", PYPROJECT_KEYS), ("setup.py", "setup({}={})", SETUP_KEYS)],
    ids=["pyproject.toml", "setup.py"],
)
def test_a_value_of_any_type_is_understood_or_refused(tmp_path, file, form, keys):
    refused = 0
    for key, value in product(keys.split(), WRONG):
        try:
            project = read_project(write(tmp_path, {file: form.format(key, value)}))
        except MalformedError as error:
            assert str(tmp_path) in str(error)
            refused += 1
            continue
        words = [project.name or "", project.backend, *project.backend_path, *project.import_roots]
        words += [text for table in project.entry_points.values() for text in table.values()]
        assert {type(word) for word in words} == {str}, (key, value)
    assert refused > len(keys.split())


def test_a_name_that_no_installer_accepts_is_refused(tmp_path):
    with pytest.raises(MalformedError, match="'my café' is not a valid one"):
        read_project(write(tmp_path, {"pyproject.toml": "project.name = 'my café'"}))


@pytest.mark.parametrize(
    "files",
    [
        {
            "setup.py": """
                NEEDS = ["six>=1"]
                setup(name="old", version=get(), install_requires=NEEDS, package_dir={"": "lib"},
                      extras_require={"Test": "mock"})
            """
        },
        {
            "setup.cfg": """
                [metadata]
                name = old
                [options]
                package_dir =
                    =lib
                install_requires =
                    six>=1  # a comment
                [options.extras_require]
                test = mock
            """
        },
        {
            "pyproject.toml": """
                [project]
                name = "old"
                dynamic = ["dependencies"]
                optional-dependencies.test = ["mock"]
                [tool.setuptools]
                dynamic.dependencies.file = "needs.txt"
                packages.find.where = ["lib"]
            """,
            "needs.txt": "six>=1\n",
        },
    ],
    ids=["setup.py", "setup.cfg", "dynamic"],
)
def test_setuptools_metadata(tmp_path, files):
    project = read_project(write(tmp_path, {**files, "lib/old.py": ""}))
    assert (project.name, project.import_roots, project.compiled) == ("old", ["lib"], False)
    assert sorted(texts(project.requires)) == ['mock; extra == "test"', "six>=1"]


@pytest.mark.parametrize("folder", ["./lib", "lib/", "./"])
def test_a_module_built_in_place_is_found_however_its_folder_is_spelt(tmp_path, folder):
    write(tmp_path / folder, {"a/__init__.py": "", "a/_fast.abi3.so": ""})
    write(tmp_path, {"setup.py": f"setup(name='a', package_dir={{'': {folder!r}}})"})
    assert host_extensions(read_project(tmp_path), walk(tmp_path), HostPackages([])) == {"a._fast"}


def test_a_line_of_setup_cfg_may_hold_several_requirements(tmp_path):
    text = """
        [options]
        install_requires = six; attrs
        [options.extras_require]
        pdf = ReportLab>=1.2; RXP
        win = colorama; os_name == 'nt'
    """
    assert texts(read_project(write(tmp_path, {"setup.cfg": text})).requires) == [
        *("six", "attrs", 'reportlab>=1.2; extra == "pdf"', 'rxp; extra == "pdf"'),
        'colorama; os_name == "nt" and extra == "win"',
    ]


@pytest.mark.parametrize(
    ("files", "language"),
    [
        ({"pyproject.toml": "[build-system]\nrequires = ['setuptools_golang']"}, "Go"),
        ({"meson.build": "project(\n  'a',\n  ['c', 'cuda'],\n)"}, "CUDA"),
        ({"CMakeLists.txt": "project(a LANGUAGES CXX CUDA)"}, "CUDA"),
        ({"CMakeLists.txt": "project(rust C) # Fortran\nenable_language(CUDA)"}, None),
        ({"CMakeLists.txt": 'project(a)\noption(GPU "Build with CUDA too" OFF)'}, None),
        ({"CMakeLists.txt": 'project(a DESCRIPTION "No CUDA needed" LANGUAGES C)'}, None),
        ({"CMakeLists.txt": 'project(a DESCRIPTION "Fast (very)" LANGUAGES CUDA)'}, "CUDA"),
    ],
)
def test_languages_without_a_compiler_are_recognised(tmp_path, files, language):
    assert unsupported_language(read_project(write(tmp_path, files))) == language


def test_the_walk_follows_links_but_not_loops_or_environments(tmp_path):
    names = ["p/a.py", "p/env/pyvenv.cfg", "p/.git/x", "p/build/lib.linux/a.py", "shared/b.py"]
    root = write(tmp_path, dict.fromkeys(names, "")) / "p"
    for name, target in {"lib": "../shared", "up": "..", "here": ".", "broken": "gone"}.items():
        (root / name).symlink_to(target)
    assert walk(root) == ["a.py", "lib/b.py"]


def test_the_root_is_the_nearest_project(tmp_path):
    write(tmp_path, {"setup.py": "", "a/requirements.txt": "", "a/b/c.py": ""})
    assert find_root(tmp_path / "a/b") == tmp_path / "a"


def test_the_requirements_of_a_tests_folder_do_not_make_it_the_root(tmp_path):
    write(tmp_path, {"pyproject.toml": "", "tests/requirements.txt": "", "tests/pytest.ini": ""})
    assert find_root(tmp_path / "tests") == tmp_path


def test_a_source_release_is_the_root_of_a_folder_that_has_only_settings(tmp_path):
    files = {"PKG-INFO": "", "pyproject.toml": "", "a/setup.cfg": "", "b/setup.py": ""}
    write(tmp_path, files)
    assert (find_root(tmp_path / "a"), find_root(tmp_path / "b")) == (tmp_path, tmp_path / "b")


@pytest.mark.parametrize(
    ("python", "applies"), [("~2.7 || ~3.4", False), ("~2.7 || ^3.6", True), ("<3 || *", True)]
)
def test_poetrys_alternative_pythons(tmp_path, python, applies):
    text = f"tool.poetry.dependencies.a = {{version = '*', python = '{python}'}}"
    [requirement] = read_project(write(tmp_path, {"pyproject.toml": text})).requires
    assert TARGET.applies(requirement) == applies


def test_a_variable_that_setup_py_assigns_twice_is_not_guessed(tmp_path):
    text = """
        needs = []
        if sys.platform == "win32":
            needs = ["pywin32"]
        setup(name="a", install_requires=needs)
    """
    assert read_project(write(tmp_path, {"setup.py": text})).requires == []


@pytest.mark.filterwarnings("error")
def test_setup_py_is_read_without_its_warnings(tmp_path):
    text = r"setup(name='a', description='\d')"
    assert read_project(write(tmp_path, {"setup.py": text})).name == "a"


def test_an_extra_and_its_requirement_may_each_have_a_marker(tmp_path):
    text = """setup(extras_require={"t:os_name=='posix'": ["b; python_version>'3'"]})"""
    assert texts(read_project(write(tmp_path, {"setup.py": text})).requires) == [
        'b; python_version > "3" and os_name == "posix" and extra == "t"'
    ]


def test_the_home_of_an_unknown_user_is_a_missing_folder(tmp_path):
    write(tmp_path, {"r.txt": "~no-such-user/lib"})
    assert read_requirements(tmp_path / "r.txt", tmp_path).folders == []
