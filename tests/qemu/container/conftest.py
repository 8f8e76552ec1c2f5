import pytest

from endian.settings import BACKENDS


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def run(backend, jail, real, endian_run):
    options = {"namespace": [], "host-binfmt": ["--handler", real.image.emulator]}
    return [*jail(*options.get(backend, ["--deny-namespaces"])), *endian_run(backend)]
