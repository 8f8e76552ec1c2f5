"""The surveyed projects, and what each one's contributors are told to install and to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Project:
    name: str
    version: str = ""
    """Empty for the newest."""
    needs: str = ""
    """Test requirements that its source release does not list for tests."""
    lists: bool = True
    """Whether to install all of its lists for tests."""
    arguments: str = ""
    """For pytest."""
    tool: str = ""
    """The command that installs a git checkout of it. Without one, pip installs its wheel."""
    variables: Mapping[str, str] = field(default_factory=dict)


PROJECTS = [
    Project(
        "urllib3",
        needs="anyio[trio] h2 httpx hypercorn quart quart-trio trustme pysocks pytest-timeout "
        "pytest-socket pyopenssl",
        arguments="test",
    ),
    Project("idna", needs="hypothesis"),
    Project("requests", needs="pytest-httpbin httpbin trustme pysocks"),
    Project("charset-normalizer", needs="pytest-cov"),
    Project(
        "cryptography",
        "50.0.2",
        needs="cryptography-vectors=={version} pytest-benchmark pretend certifi",
    ),
    Project("python-dateutil", needs="freezegun hypothesis pytest<9 pytest-cov"),
    Project("pyyaml"),
    Project(
        "pydantic",
        needs="dirty-equals pytest-mock pytest-benchmark pytest-run-parallel jsonschema "
        "hypothesis inline-snapshot pytz",
    ),
    Project("cffi", needs="setuptools", arguments="src/c testing/cffi0"),
    Project("click"),
    Project(
        "pydantic-core",
        needs="dirty-equals hypothesis inline-snapshot pytest-mock pytest-timeout "
        "pytest-benchmark pytest-run-parallel typing-inspection",
    ),
    Project("anyio"),
    Project("attrs"),
    Project("h11"),
    Project("markupsafe"),
    Project("pyjwt", needs="cryptography"),
    Project("jinja2", needs="trio"),
    Project("aiohttp", arguments="-n0"),
    Project("multidict"),
    Project("frozenlist", needs="pytest-cov"),
    Project("rpds-py"),
    Project("greenlet", variables={"GREENLET_SKIP_LEAKCHECKS": "1"}),
    Project("wrapt"),
    Project("sqlalchemy", lists=False, arguments="test/base test/sql"),
    Project("lxml", arguments="src/lxml/tests"),
    Project("regex"),
    Project("jiter", needs="dirty-equals", arguments="crates/jiter-python/tests"),
    Project("orjson"),
    Project("safetensors", needs="numpy", arguments="bindings/python/tests"),
    Project("soundfile"),
    Project("mmh3"),  # For datasketch, whose release has no tests.
    Project("h5py", needs="pytest-mpi"),
    Project("pyslsqp"),
    Project("itsdangerous", needs="freezegun", tool="uv sync --no-default-groups"),
    Project("tomlkit", needs="pyyaml", tool="poetry install --only-root"),
    Project("termcolor", tool="hatch env create"),
    Project("dep-logic", tool="pdm[locked] install --prod"),
    Project("opt-einsum", tool="micromamba create -y -c conda-forge python=3.13 numpy pytest"),
]
