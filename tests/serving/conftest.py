import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from endian.serving import Client
from endian.serving.probe.models import write_models
from tests.serving.support import ON_S390X, NumpyServer, adders, running, serving, url_of


@pytest.fixture(params=["http", "grpc"])
def protocol(request):
    return request.param


@pytest.fixture(scope="module")
def server():
    with NumpyServer(*adders()) as server:
        yield server


@pytest.fixture
def client(server, protocol):
    with Client(url_of(server, protocol)) as client:
        yield client


@pytest.fixture(scope="package")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe") / "modèles d'essai"
    write_models(folder)
    return folder


@pytest.fixture(scope="package")
def big_server(repository):
    with serving(repository, big=True) as server:
        assert server.byteorder == "big"
        yield server


@pytest.fixture(scope="package")
def little_server(repository):
    with serving(repository) as server:
        assert server.byteorder == "little"
        yield server


@contextmanager
def agent(python, byteorder):
    command = [*python, "-m", "tests.serving.agent"]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(*command):
            print(json.dumps(command), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        assert ask("byteorder") == byteorder
        yield ask


@pytest.fixture(scope="package")
def big_agent():
    with agent([*ON_S390X, "python3"], "big") as ask:
        yield ask


@pytest.fixture(scope="package")
def little_agent():
    with agent([sys.executable], "little") as ask:
        yield ask
