"""Each package comes from where the project says, and a private name goes nowhere else."""

import json

import pytest

from endian import HostError, MalformedError
from tests.qemu.environment.packages import PURE, S390X, X86, install, sdist, sha256, wheel
from tests.qemu.environment.server import LOGIN

pytestmark = pytest.mark.endian("little")

APP = "[project]\nname = 'app'\nversion = '1'\ndependencies = ['acme', 'open']\n"
UV_INDEX = "[[tool.uv.index]]\nname = 'ours'\nurl = '{url}'\n"
UV_PINNED = UV_INDEX + "explicit = true\n[tool.uv.sources]\nAcme = {{index = 'ours'}}\n"
POETRY = "[[tool.poetry.source]]\nname = 'ours'\nurl = '{url}'\n"
POETRY_PINNED = POETRY + "priority = 'explicit'\n[tool.poetry.dependencies]\nacme.source = 'ours'"
UV_LOCK = "[[package]]\nname = 'acme'\nversion = '1'\nsource.registry = '{url}'"
POETRY_LOCK = (
    "[[package]]\nname = 'acme'\nversion = '1'\nsource = {{type = 'legacy', url = '{url}'}}"
)
PYLOCK = "lock-version = '1.0'\ncreated-by = 'a test'\n"
PYLOCK_ACME = """
[[packages]]
name = 'acme'
version = '1'
index = '{url}'
wheels = [{{url = '{url}/acme-1-py3-none-any.whl', hashes.sha256 = '00'}}]
"""
PRIVATE = {
    "uv's first index": {"pyproject.toml": APP + UV_INDEX},
    "uv.toml": {"pyproject.toml": APP, "uv.toml": "extra-index-url = ['{url}']"},
    "a uv.toml above the project": {
        "pyproject.toml": APP,
        "../uv.toml": UV_INDEX.replace("tool.uv.", ""),
    },
    "a pinned uv": {"pyproject.toml": APP + "[tool.uv]\nrequired-version = '==0.1'\n" + UV_INDEX},
    "pip's extra index": {"pyproject.toml": APP, "requirements.txt": "--extra-index-url {url}"},
    "PDM's sources": {"pyproject.toml": APP + UV_INDEX.replace("uv.index", "pdm.source")},
    "uv's sources": {"pyproject.toml": APP + UV_PINNED},
    "a source for other CPUs": {
        "pyproject.toml": APP
        + UV_PINNED.replace("'ours'}}", "'ours', marker = \"platform_machine == 'x86_64'\"}}")
    },
    "Poetry's sources": {"pyproject.toml": APP + POETRY_PINNED},
    "uv.lock": {"pyproject.toml": APP, "uv.lock": UV_LOCK},
    "poetry.lock": {"pyproject.toml": APP, "poetry.lock": POETRY_LOCK},
    "pylock.toml": {"pyproject.toml": APP, "pylock.toml": PYLOCK + PYLOCK_ACME},
}


@pytest.fixture
def private(world, public, serve):
    """The project's own index. A stranger offers its package on the public one, and in Debian."""
    public.offer(wheel(world.folder, "acme", "99"), wheel(world.folder, "open", "1"))
    world.debian("acme", "98", summary="Another project")
    return serve()


def filled(files, server):
    return {name: text.format(url=server.url) for name, text in files.items()}


@pytest.mark.parametrize("files", PRIVATE.values(), ids=PRIVATE)
def test_a_private_name_goes_to_its_own_index_alone(world, public, private, files):
    private.offer(wheel(world.folder, "acme", "1", summary="Ours"))
    picks = world.project(filled(files, private))
    assert picks == {"app": "1 local", "acme": "1 wheel", "open": "1 wheel"}
    assert not any("acme" in path for path in public.asked)


@pytest.mark.parametrize("answer", ["no wheel for s390x", 403, 401])
@pytest.mark.parametrize("way", ["uv's first index", "uv's sources"])
def test_even_when_that_has_nothing_to_give(world, public, private, way, answer):
    private.offer(wheel(world.folder, "acme", "1", tag=X86, summary="Ours"))
    if isinstance(answer, int):
        private.pages["/simple/acme/"] = answer
    with pytest.raises(HostError, match=r"acme.*is not available.*seems another project"):
        world.project(filled(PRIVATE[way], private))
    assert not any("acme" in path for path in public.asked)


def test_debians_build_serves_where_it_is_the_same_project(world, private):
    install(world.site, "acme", "1", tag=X86, summary="Another project")
    assert world.project(filled(PRIVATE["uv's sources"], private))["acme"] == "98 debian"


def test_an_explicit_index_is_asked_for_nothing_else(world, private):
    private.offer(wheel(world.folder, "acme", "1"), wheel(world.folder, "open", "2"))
    assert world.project(filled(PRIVATE["uv's sources"], private))["open"] == "1 wheel"
    assert not any("open" in path for path in private.asked)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (POETRY, {"acme": "1 wheel", "open": "2 wheel"}),
        (POETRY + "priority = 'supplemental'", {"acme": "99 wheel", "open": "1 wheel"}),
        (POETRY + "[[tool.poetry.source]]\nname = 'PyPI'", {"acme": "1 wheel", "open": "2 wheel"}),
        (UV_INDEX + "default = true", {"acme": "1 wheel", "open": "2 wheel"}),
        (
            "[tool.uv]\nindex-strategy = 'unsafe-best-match'\n" + UV_INDEX,
            {"acme": "99 wheel", "open": "2 wheel"},
        ),
    ],
    ids=["primary", "supplemental", "two primaries", "default", "best match"],
)
def test_priorities_are_each_tools_own(world, private, settings, expected):
    private.offer(wheel(world.folder, "acme", "1"), wheel(world.folder, "open", "2"))
    picks = world.project(filled({"pyproject.toml": APP + settings}, private))
    assert picks == {"app": "1 local", **expected}


@pytest.mark.parametrize("stem", ["UV_INDEX_OURS", "POETRY_HTTP_BASIC_OURS"])
def test_a_named_index_takes_its_login_from_variables(world, private, monkeypatch, stem):
    private.login = LOGIN
    private.offer(wheel(world.folder, "acme", "1"))
    monkeypatch.setenv(f"{stem}_USERNAME", "me")
    monkeypatch.setenv(f"{stem}_PASSWORD", "p@ss")
    way = "uv's sources" if stem.startswith("UV") else "Poetry's sources"
    assert world.project(filled(PRIVATE[way], private))["acme"] == "1 wheel"


@pytest.mark.parametrize(
    "origin",
    [
        {"url": "file:///gone/acme", "dir_info": {}},
        {"url": "file:///gone/acme-1-cp311-abi3-manylinux2014_x86_64.whl", "archive_info": {}},
        {"url": "ssh://127.0.0.1/acme.git", "vcs_info": {"vcs": "git", "commit_id": "0"}},
    ],
    ids=["folder", "archive", "repository"],
)
def test_what_was_installed_from_a_url_is_not_looked_up(world, public, private, origin):
    install(world.site, "acme", "1", tag=X86, info={"direct_url.json": json.dumps(origin)})
    with pytest.raises(HostError, match=r"acme.*is not available.*URL"):
        world.project({"pyproject.toml": APP})
    assert not any("acme" in path for path in public.asked)
    assert world.project({"pyproject.toml": APP}, packages=["acme"])["acme"] == "99 wheel"


def test_a_package_whose_source_release_was_deleted_is_left_out(world, public):
    url = (world.folder / "acme-1.tar.gz").as_uri()
    origin = json.dumps({"url": url, "archive_info": {}})
    install(world.site, "acme", "1", tag=X86, info={"direct_url.json": origin})
    assert world.project({"test_a.py": "import acme"}) == {}
    assert world.plan.left_out["acme"].endswith(f"cannot read ({url})")


def test_condas_own_build_folder_is_no_origin(world, private):
    origin = json.dumps({"url": "file:///feedstock/work", "dir_info": {}})
    install(
        world.site, "acme", "99", tag=X86, info={"direct_url.json": origin, "INSTALLER": "conda"}
    )
    assert world.project({"pyproject.toml": APP})["acme"] == "99 wheel"


def test_a_wheel_in_a_requirements_file_is_used(world, public, private):
    install(world.site, "acme", "3")
    file = wheel(world.folder / "mon projet/vendor", "acme", "2", ["open"])
    picks = world.project({"requirements.txt": f"./vendor/{file.name}"})
    assert picks == {"acme": "2 wheel", "open": "1 wheel"}
    assert not any("acme" in path for path in public.asked)


LOCKS = {
    "uv.lock": """
        [[package]]
        name = 'open'
        version = '0.5'
        source.registry = '{url}'
        resolution-markers = ["python_full_version < '3.10'"]
        [[package]]
        name = 'open'
        version = '0.7'
        source.registry = '{url}'
        resolution-markers = ["python_full_version >= '3.10'"]
    """,
    "poetry.lock": "[[package]]\nname = 'Open'\nversion = '0.7'\nmarkers = \"extra == 'x'\"",
    "pylock.toml": PYLOCK
    + PYLOCK_ACME.replace("acme", "open").replace("'1'", "'0.7'").replace("-1-", "-0.7-"),
}


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_gives_the_version_of_what_the_host_lacks(world, public, private, name):
    public.offer(*(wheel(world.folder, "open", version) for version in ("0.5", "0.7")))
    files = filled({"pyproject.toml": APP, name: LOCKS[name]}, public)
    assert world.project(files)["open"] == "0.7 wheel"
    install(world.site, "open", "0.6")
    assert world.project(files)["open"] == "0.6 host"


def test_a_pylock_without_an_index_gives_its_own_files(world, public, private):
    file = wheel(world.folder / "mon projet", "acme", "1", tag=S390X)
    lock = "[[packages]]\nname = 'acme'\n"
    lock += f"wheels = [{{path = '{file.name}', hashes.sha256 = '{sha256(file)}'}}]"
    assert world.project({"pyproject.toml": APP, "pylock.toml": PYLOCK + lock})["acme"] == "1 wheel"
    assert not any("acme" in path for path in public.asked)


@pytest.mark.parametrize(
    ("name", "text"), [("uv.lock", "[[package]]\nname = 'a'"), ("pylock.toml", "packages = 3")]
)
def test_a_broken_lock_is_named(world, public, name, text):
    with pytest.raises(MalformedError, match=name):
        world.project({"pyproject.toml": APP, name: text})


def test_a_member_of_a_workspace_gets_its_neighbours(world, public, private):
    private.offer(wheel(world.folder, "secret", "1"))
    files = {
        "pyproject.toml": "tool.uv.workspace.members = ['libs/*']\n"
        "tool.uv.sources.acme.workspace = true\n" + UV_INDEX + "explicit = true",
        "libs/app/pyproject.toml": APP,
        "libs/core/pyproject.toml": """
            project = {{name = 'acme', version = '2', dependencies = ['far', 'secret']}}
            tool.uv.sources = {{far.path = '../../far', secret.index = 'ours'}}
        """,
        "far/pyproject.toml": "project = {{name = 'far', version = '3'}}",
    }
    assert world.project(filled(files, private), "libs/app") == {
        "app": "1 local",
        "acme": "2 local",
        "far": "3 local",
        "secret": "1 wheel",
        "open": "1 wheel",
    }
    assert [path for path in public.asked if "open" not in path] == []


def test_poetrys_path_dependencies(world, public):
    files = {
        "app/pyproject.toml": "[tool.poetry]\nname = 'app'\ndependencies.acme.path = '../core'",
        "core/pyproject.toml": "[tool.poetry]\nname = 'acme'\nversion = '2'",
    }
    assert (world.project(files, "app"), public.asked) == (
        {"app": "0 local", "acme": "2 local"},
        [],
    )


@pytest.mark.parametrize("private_is_extra", [True, False])
@pytest.mark.parametrize("strangers_tag", [PURE, X86])
def test_among_pips_indexes_a_package_comes_from_the_one_that_served_the_host(
    world, public, serve, monkeypatch, private_is_extra, strangers_tag
):
    extra = serve()
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", extra.url)
    ours, theirs = (extra, public) if private_is_extra else (public, extra)
    strangers = {"files": {"acme/__init__.py": "a stranger's"}}
    theirs.offer(
        *(wheel(world.folder, "acme", "1", tag=t, **strangers) for t in (strangers_tag, S390X))
    )
    ours.offer(wheel(world.folder, "acme", "1", tag=X86))
    install(world.site, "acme", "1", tag=X86)
    with pytest.raises(HostError, match="its own index has no s390x wheel"):
        world.project({"requirements.txt": "acme"})
    ours.offer(wheel(world.folder, "acme", "1", tag=S390X))
    assert world.project({"requirements.txt": "acme"}) == {"acme": "1 wheel"}
    assert world.text_of("acme") == "version = '1'\n"


@pytest.mark.parametrize("answers", [[401], [401, 403], [403, 401]], ids=str)
def test_a_stranger_does_not_stand_in_for_an_index_that_refuses_its_login(
    world, public, serve, monkeypatch, answers
):
    extras = [serve() for _ in answers]
    for server, answer in zip(extras, answers, strict=True):
        server.pages["/simple/team403/acme/"] = answer
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", " ".join(f"{s.url}/team403" for s in extras))
    public.offer(*(wheel(world.folder, "acme", "1", tag=tag) for tag in (X86, S390X)))
    install(world.site, "acme", "1", tag=X86)
    with pytest.raises(HostError, match=r"acme.*is not available.*HTTP 401"):
        world.project({"requirements.txt": "acme"})


def test_an_index_that_forbids_the_names_that_it_lacks_is_passed_over(
    world, public, serve, monkeypatch
):
    extra = serve()
    extra.pages["/simple/acme/"] = 403
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", extra.url)
    public.offer(*(wheel(world.folder, "acme", "1", tag=tag) for tag in (X86, S390X)))
    install(world.site, "acme", "1", tag=X86)
    assert world.project({"requirements.txt": "acme"}) == {"acme": "1 wheel"}


def test_a_conflict_does_not_send_a_private_name_to_the_usual_index(world, public, private):
    private.offer(wheel(world.folder, "acme", "1"))
    public.offer(wheel(world.folder, "open", "2", ["acme>=2"]))
    assert world.project(filled(PRIVATE["uv's sources"], private))["open"] == "1 wheel"
    assert not any("acme" in path for path in public.asked)


def test_a_source_that_depends_on_an_extra(world, public, private, serve):
    other = serve()
    private.offer(*(wheel(world.folder, "acme", "1+cpu", tag=tag) for tag in (X86, S390X)))
    other.offer(*(wheel(world.folder, "acme", "1+gpu", tag=tag) for tag in (X86, S390X)))
    pyproject = f"""
        project = {{name = 'app', optional-dependencies = {{cpu = ['acme'], gpu = ['acme']}}}}
        [tool.uv]
        sources.acme = [{{index = 'a', extra = 'cpu'}}, {{index = 'b', extra = 'gpu'}}]
        index = [
            {{name = 'a', url = '{private.url}', explicit = true}},
            {{name = 'b', url = '{other.url}', explicit = true}},
        ]
    """
    for extra in ("cpu", "gpu"):
        assert (
            world.project({"pyproject.toml": pyproject}, extras=[extra])["acme"]
            == f"1+{extra} wheel"
        )
    install(world.site, "acme", "1+cpu", tag=X86)
    assert world.project({"pyproject.toml": pyproject})["acme"] == "1+cpu wheel"
    assert not any("acme" in path for path in public.asked)


def test_a_member_of_another_workspace(world, public, private):
    files = {
        "app/pyproject.toml": APP + "[tool.uv.sources]\nacme.workspace = '../other'",
        "other/pyproject.toml": "tool.uv.workspace.members = ['libs/*']",
        "other/libs/core/pyproject.toml": "project = {name = 'acme', version = '2'}",
    }
    assert world.project(files, "app")["acme"] == "2 local"


def test_a_source_release_is_downloaded_with_its_indexs_login(world, private, monkeypatch):
    private.login = LOGIN
    private.offer(sdist(world.folder, "acme", "1", ["open"]))
    monkeypatch.setenv("UV_INDEX_OURS_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", "p@ss")
    files = filled(PRIVATE["a uv.toml above the project"], private)
    assert world.project(files)["acme"] == "1 source"
    assert "p%40ss" not in str(world.plan.to_json())
