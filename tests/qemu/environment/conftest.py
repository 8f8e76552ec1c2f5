import functools
import os
import sys
from dataclasses import replace
from importlib.metadata import entry_points
from types import SimpleNamespace

import pytest

from endian.qemu.container import Container
from endian.qemu.environment import prepare
from endian.settings import load_settings
from tests.qemu.environment.server import IndexServer
from tests.qemu.environment.world import World


@pytest.fixture(autouse=True)
def without_the_hosts_plugins(monkeypatch):
    """They would only slow these tests down."""
    monkeypatch.setenv("ENDIAN_OMIT", _plugins())


@functools.cache
def _plugins():
    return ",".join(sorted({entry.dist.name for entry in entry_points(group="pytest11")}))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed packages, added to the host's."""
    folder = tmp_path / "site-packages"
    folder.mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])
    return folder


@pytest.fixture
def links(tmp_path, monkeypatch):
    """A folder of wheels and source releases, as pip's only source."""
    folder = tmp_path / "links"
    folder.mkdir()
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return folder


@pytest.fixture
def guest():
    """Prepare a project's environment, and run a line of Python in it from another folder."""

    def run(root, code, *, twin=False, cwd=None, **changes):
        settings = replace(load_settings(root), **changes)
        environment = prepare(settings, root, twin=twin)
        launch = environment.launch(["python3", "-c", code], cwd=cwd or root.parent)
        done = Container(environment.image, settings).capture(launch)
        assert done.returncode == 0, done.stderr.decode()
        return SimpleNamespace(out=done.stdout.decode().strip(), environment=environment)

    return run


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture
def serve():
    """Starts an `IndexServer`."""
    servers = []
    yield lambda login=None: servers.append(IndexServer(login)) or servers[-1]
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def public(serve, tmp_path, monkeypatch):
    """The index that pip would use. None of this machine's own settings apply."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "POETRY_"))]:
        monkeypatch.delenv(name)
    server = serve()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, str(tmp_path / "config"))
    return server
