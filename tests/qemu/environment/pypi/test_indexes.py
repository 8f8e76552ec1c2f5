"""pip's settings as uv is given them, and indexes on loopback."""

import ssl
import subprocess

import pytest

from endian import HostError, MalformedError
from endian.qemu.environment.pypi.locations import index_variables, pip_files
from endian.qemu.environment.pypi.settings import read_index_settings
from endian.qemu.urls import without_password
from tests.qemu.environment.packages import ELF, TARGET, X86, install, sdist, wheel, write
from tests.qemu.environment.server import LOGIN

# Indexes are read only on the host.
pytestmark = pytest.mark.endian("little")

NEEDS_A = {"requirements.txt": "a"}


@pytest.mark.parametrize("place", ["url", "netrc"])
def test_wheels_and_source_releases_come_from_an_index_with_a_login(
    world, public, monkeypatch, place
):
    public.login = LOGIN
    files = {"a/tool": ELF, "a-1.data/purelib/c.py": ""}
    public.offer(wheel(world.folder, "a", "1", ["b"], files=files), sdist(world.folder, "b", "1"))
    if place == "url":
        monkeypatch.setenv("PIP_INDEX_URL", public.url.replace("//", "//me:p%40ss@"))
    else:
        write(world.folder, {"netrc": "machine 127.0.0.1 login me password p@ss\n"})
        monkeypatch.setenv("NETRC", str(world.folder / "netrc"))
    assert world.project(NEEDS_A) == {"a": "1 wheel", "b": "1 source"}
    folder = world.store.wheel(world.plan.picks["a"].link, TARGET)
    assert (folder / "c.py").exists()
    assert [path.name for path in (folder / "a").iterdir()] == ["__init__.py"]
    stored = [path.read_bytes() for path in world.cache.rglob("*") if path.is_file()]
    assert b"p%40ss" not in b"".join(stored) + str(index_variables()).encode()


@pytest.mark.parametrize("answer", [401, 500])
def test_a_failing_index_is_named_without_its_password(world, public, monkeypatch, answer):
    public.pages["/simple/a/"] = answer
    monkeypatch.setenv("PIP_INDEX_URL", public.url.replace("//", "//me:S3cret@"))
    with pytest.raises(HostError, match=rf"could not be read .*{answer}") as error:
        world.project(NEEDS_A)
    assert "S3cret" not in str(error.value)


@pytest.mark.parametrize(
    ("password", "kind"), [("S3/cret", HostError), ("S3[cret", MalformedError)]
)
def test_a_password_that_is_not_encoded_is_hidden_too(world, public, monkeypatch, password, kind):
    monkeypatch.setenv("PIP_INDEX_URL", public.url.replace("//", f"//me:{password}@"))
    with pytest.raises(kind, match=public.url) as error:
        world.project(NEEDS_A)
    assert "cret" not in str(error.value)


@pytest.mark.parametrize("url", ["https://h/a@b", "https://h:8/feed@Local", "https://[::1]/a@b"])
def test_an_at_sign_in_a_path_is_no_login(url):
    assert without_password(url) == url


def test_without_an_index_the_host_debian_and_local_folders_still_serve(world, public, monkeypatch):
    public.shutdown()
    public.server_close()
    monkeypatch.setenv("PIP_FIND_LINKS", f"{world.links} {world.folder}/missing")
    install(world.site, "a", "1", ["b", "c"])
    install(world.site, "b", "2", tag=X86)
    world.debian("b", "1")
    wheel(world.links, "c", "1")
    assert world.project(NEEDS_A) == {"a": "1 host", "b": "1 debian", "c": "1 wheel"}


@pytest.mark.parametrize("trusted", [False, True])
def test_plain_http_needs_a_trusted_host_as_in_pip(world, public, serve, monkeypatch, trusted):
    # The index has a name that is not loopback's, so a proxy on loopback answers for it.
    proxy = serve()
    proxy.offer(wheel(world.folder, "a", "1"))
    proxy.pages = {f"http://index.invalid{path}": page for path, page in proxy.pages.items()}
    monkeypatch.setenv("PIP_PROXY", proxy.url.removesuffix("/simple"))
    listed = "-i http://index.invalid/simple\na\n" + "--trusted-host index.invalid" * trusted
    if trusted:
        assert world.project({"requirements.txt": listed}) == {"a": "1 wheel"}
    else:
        with pytest.raises(HostError, match="plain HTTP only with a --trusted-host"):
            world.project({"requirements.txt": listed})
        assert proxy.asked == []


def test_pips_certificate_is_trusted(world, public, monkeypatch):
    def make(name, *more):
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-subj", f"/CN={name}"]
        command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key", *more]
        subprocess.run([*command, "-out", f"{name}.pem"], check=True, capture_output=True)

    monkeypatch.chdir(world.folder)
    make("ca")
    extensions = ["subjectAltName=IP:127.0.0.1", "basicConstraints=CA:FALSE"]
    make("index", "-CA", "ca.pem", "-CAkey", "ca.key", *(f"-addext={e}" for e in extensions))
    public.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    public.tls.load_cert_chain("index.pem", "index.key")
    public.offer(wheel(world.folder, "a", "1"))
    monkeypatch.setenv("PIP_INDEX_URL", public.url.replace("http", "https"))
    with pytest.raises(HostError, match=r"could not be read .*certificate"):
        world.project(NEEDS_A)
    monkeypatch.setenv("PIP_CERT", str(world.folder / "ca.pem"))
    assert world.project(NEEDS_A) == {"a": "1 wheel"}


@pytest.mark.parametrize("make", [wheel, sdist])
def test_a_download_with_the_wrong_hash_is_refused_and_not_kept(world, public, make):
    name = make(world.folder, "a", "1").name
    public.offer(world.folder / name)
    public.pages[f"/files/{name}"] = make(world.folder, "a", "1", files={"b.py": ""}).read_bytes()
    with pytest.raises(HostError, match=r"Hash mismatch|SHA-256"):
        world.project(NEEDS_A)
    assert [path for path in world.cache.glob("*/*") if path.is_dir()] == []


@pytest.mark.parametrize(
    "files", [{"uv.toml": "index-url = http://"}, {"pyproject.toml": "tool.uv.index-url = 3"}]
)
def test_no_index_is_asked_if_uvs_settings_are_broken(world, public, files):
    with pytest.raises(HostError, match=rf"uv's settings could not be read.*{next(iter(files))}"):
        world.project(NEEDS_A | files)
    assert public.asked == []


def test_pips_settings_override_each_other_as_in_pip(tmp_path, public, monkeypatch):
    files = {
        "config/pip/pip.conf": "[global]\nindex-url = https://a\ncert = a\n[install]\ntimeout = 7",
        "env/pip.conf": "[global]\nindex_url = https://b\ntimeout = 1\ncert = b".encode(
            "utf-8-sig"
        ),
    }
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_CERT", "c")
    options = [("extra-index-url", "https://pypi.org/simple"), ("extra-index-url", "https://c")]
    found = read_index_settings(write(tmp_path, files), options, str(tmp_path / "env"))
    assert found.indexes == ["https://c", "https://b", "https://pypi.org/simple"]
    assert (found.options["timeout"], found.options["cert"]) == ("7", "c")

    write(tmp_path, {"env/pip.conf": "index-url = https://me:S3cret@b"})
    with pytest.raises(MalformedError, match=r"pip\.conf is not a valid pip configuration file$"):
        read_index_settings(tmp_path, [], str(tmp_path / "env"))


def test_a_user_with_no_home_has_the_other_settings(tmp_path, monkeypatch):
    for name in ("HOME", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert tmp_path / "pip.conf" in pip_files(str(tmp_path))
