"""`python -m tests.corpus`, against a server on loopback."""

import pytest

from tests.corpus import entries, lacking, main
from tests.qemu.environment.server import IndexServer
from tests.support import corpus

pytestmark = pytest.mark.endian("little")

MANIFEST = """\
file\trepository\tcommit\tpath\tsha256
x/a.pb\to/r\tc0\tdata/é #1.pb\tca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb
b.pb\to/r\tc1\tb.pb\t3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d
"""
A, B = "/o/r/c0/data/%C3%A9%20%231.pb", "/o/r/c1/b.pb"


@pytest.fixture
def server():
    with IndexServer() as server:
        yield server
        server.shutdown()


def test_a_corpus_appears_whole_and_each_file_is_fetched_once(server, tmp_path, capsys):
    (tmp_path / "list").write_text(MANIFEST, "utf-8")
    folder = tmp_path / "mon corpus"
    address = server.url.removesuffix("simple")
    arguments = [str(folder), f"--server={address}", f"--manifest={tmp_path / 'list'}"]

    server.pages = {A: b"a", B: b"not b"}
    with pytest.raises(SystemExit, match=r"b\.pb: refused, as its SHA-256 is"):
        main(arguments)
    assert not folder.exists()

    server.pages, server.asked = {B: b"b"}, []
    main(arguments)
    assert [(folder / name).read_bytes() for name in ("x/a.pb", "b.pb")] == [b"a", b"b"]
    main(arguments)
    assert server.asked == [B] and capsys.readouterr().out.endswith("0 were downloaded\n")

    (folder / "b.pb").write_bytes(b"edited")
    main(arguments)
    assert (folder / "b.pb").read_bytes() == b"b"


def test_the_manifest_lists_the_corpus():
    assert len(entries()) > 600 and lacking(entries(), corpus()) == []
