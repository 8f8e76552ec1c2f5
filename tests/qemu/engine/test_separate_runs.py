"""No run sees what another left, and only the native one writes to the checkout."""

import re
import socket
from pathlib import Path

import pytest

from endian.settings import load_settings
from tests.qemu.engine.projects import reused_project

pytestmark = pytest.mark.endian("little")

SERVER = """
    import os, socket, struct
    server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
    while True:
        server.accept()[0].sendall(struct.pack("=I", 1))
"""
# This starts a server unless one is running, and never stops it.
CONFTEST = """
    import os, socket, subprocess, sys, time
    def pytest_sessionstart():
        for attempt in range(600):
            try:
                return socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))).close()
            except OSError:
                if not attempt:
                    subprocess.Popen([sys.executable, "-S", "server.py"], start_new_session=True)
                time.sleep(0.1)
"""
SUITE = """
    import os, socket, struct, sys, tempfile
    from pathlib import Path

    HERE = Path(__file__).parent

    def test_generated():
        if not (table := HERE / "table.cache").exists():
            table.write_bytes(struct.pack("=I", 1))
        assert table.read_bytes() == b"\\1\\0\\0\\0"
    def test_cached():
        if not (table := Path(tempfile.gettempdir(), "table.cache")).exists():
            table.write_bytes(struct.pack("=I", 1))
        assert table.read_bytes() == b"\\1\\0\\0\\0"
    def test_at_home():
        assert (Path.home() / ".cache/download").read_text() == "original"
        (Path.home() / f".on-{sys.byteorder}").touch()
        if not (table := Path.home() / ".cache/table").exists():
            table.write_bytes(struct.pack("=I", 1))
        assert table.read_bytes() == b"\\1\\0\\0\\0"
    def test_changed_and_removed():
        assert Path("changed").read_text() == "original"
        Path("changed").write_text(sys.byteorder)
        Path("removed").unlink()
        assert Path("../beside").exists()
    def test_server():
        with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as server:
            assert server.recv(4) == b"\\1\\0\\0\\0"
    def test_evidence(tmp_path):
        (tmp_path / "evidence").write_bytes(data := struct.pack("=I", 1))
        Path(f"on {sys.byteorder} {os.environ.get('ENDIAN_GUEST')}").touch()
        assert data == b"\\1\\0\\0\\0"
"""


def at_home(folder):
    return {"HOME": str(folder), "ENDIAN_CACHE_DIR": str(load_settings(folder).cache_dir)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.mark.parametrize(
    "backend", ["auto", *(pytest.param(b, marks=pytest.mark.slow) for b in ("proot", "direct"))]
)
def test_under_both(tmp_path_factory, tmp_path, backend):
    project = reused_project(tmp_path_factory, conftest=CONFTEST, server=SERVER, test_it=SUITE)
    for name in ("changed", "removed", "../beside"):
        (project.folder / name).write_text("original")
    (tmp_path / "home/.cache").mkdir(parents=True)
    (tmp_path / "home/.cache/download").write_text("original")
    result = project.run(
        *("--endian=both", f"--endian-backend={backend}", "--junitxml=junit.xml"),
        f"--endian-debug={tmp_path / 'debug'}",
        env={"PORT": free_port(), "TMPDIR": str(tmp_path), **at_home(tmp_path / "home")},
    )
    assert result.returncode == 1
    assert [path.name for path in tmp_path.glob("home/.on-*")] == [".on-little"]
    names = "generated", "cached", "at_home", "server", "evidence"
    failed = [f"test_{name} [s390x]" for name in names]
    assert project.verdicts() == dict.fromkeys(failed, "s390x only")
    assert (project.folder / "table.cache").read_bytes() == b"\1\0\0\0"
    assert (project.folder / "changed").read_text() == "little"
    assert [path.name for path in project.folder.glob("on *")] == ["on little None"]
    evidence = re.search(r"tmp_path = PosixPath\('(.*)'\)", result.stdout)[1]
    assert Path(evidence, "evidence").read_bytes() == b"\0\0\0\1"
    # A failure is printed before its investigation begins.
    assert result.stdout.index("_ test_server [s390x] _") < result.stdout.index(
        "5 failure(s) again"
    )
    assert "outcome: " in (tmp_path / "debug/endian.log").read_text()
    assert "5 passed" in (tmp_path / "debug/3-twin/output.log").read_text()


def test_under_big(tmp_path_factory, tmp_path):
    suite = """
        import logging, struct
        from pathlib import Path
        def test_it(same_bytes):
            same_bytes(struct.pack("=I", 1))
            logging.warning("logged")
            Path("snapshot.bin").write_bytes(struct.pack("=H", 1))
    """
    project = reused_project(tmp_path_factory, test_it=suite)
    reports = "--junitxml=~/out/junit.xml", "--log-file=log.txt"
    result = project.run("--endian=big", *reports, env=at_home(tmp_path))
    assert result.returncode == 0
    assert re.search(r"=+ 1 passed in \S+ =+\n$", result.stdout)
    assert "same_bytes compared nothing in 1 test(s), since it needs --endian=both" in result.stdout
    assert list(project.junit(tmp_path / "out/junit.xml")) == ["test_it"]
    assert "logged" in (project.folder / "log.txt").read_text()
    assert not (project.folder / "snapshot.bin").exists()
    kept = re.search(r"1 file\(s\), which are kept in (.*); --.*\n  snapshot.bin", result.stdout)[1]
    assert Path(kept, "snapshot.bin").read_bytes() == b"\0\1"

    assert project.run("--endian=big", "--endian-keep-writes").returncode == 0
    assert (project.folder / "snapshot.bin").read_bytes() == b"\0\1"
