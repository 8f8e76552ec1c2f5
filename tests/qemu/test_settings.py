import pytest

from endian.core.errors import HostError, MalformedError
from endian.settings import load_settings

pytestmark = pytest.mark.usefixtures("no_settings")


def write(folder, table, encoding="utf-8"):
    (folder / "pyproject.toml").write_bytes(f"[tool.endian]\n{table}\n".encode(encoding))


def test_defaults(tmp_path):
    settings = load_settings()
    assert (settings.image, settings.backend, settings.lock) == ("forky", "auto", None)
    assert settings.cache_dir == tmp_path.resolve() / "caché dir"


def test_an_option_beats_a_variable_which_beats_the_file(no_settings, monkeypatch):
    write(no_settings, 'image = "file"')
    assert load_settings().image == "file"
    monkeypatch.setenv("ENDIAN_IMAGE", "variable")
    assert load_settings().image == "variable"
    assert load_settings(image="option").image == "option"


def test_lists_from_variables_and_options(no_settings, monkeypatch):
    write(no_settings, 'debian-packages = ["git"]')
    assert load_settings(debian_packages=["make"]).debian_packages == ("git", "make")
    monkeypatch.setenv("ENDIAN_DEBIAN_PACKAGES", "a, b c")
    monkeypatch.setenv("ENDIAN_PYTHON_PACKAGES", "numpy>=1,<3 six")
    assert load_settings().debian_packages == ("a", "b", "c")
    assert load_settings().python_packages == ("numpy>=1,<3", "six")


def test_endian_toml_has_the_same_keys_and_marks_the_project(no_settings):
    (no_settings / "endian.toml").write_text('image = "Trixie"\nexclude = ["a b"]')
    (no_settings / "src").mkdir()
    settings = load_settings(no_settings / "src")
    assert (settings.image, settings.exclude) == ("trixie", ("a b",))
    assert settings.project_dir == no_settings.resolve()


def test_no_settings_file_is_silently_ignored(no_settings):
    (no_settings / "endian.toml").write_text('image = "trixie"')
    (no_settings / "pyproject.toml").write_text("[project]")
    assert load_settings().image == "trixie"
    (no_settings / "endian.toml").write_text('[tool.endian]\nimage = "trixie"')
    with pytest.raises(MalformedError, match=r"endian.toml: .* no \[tool.endian\] header"):
        load_settings()
    write(no_settings, 'image = "sid"')
    with pytest.raises(MalformedError, match=r"both endian\.toml and pyproject\.toml"):
        load_settings()


def test_a_file_saved_on_windows(no_settings):
    text = '[tool.endian]\r\nImage = "Bookworm"\r\ndebian_packages = ["git"]\r\nenv.A = "é"\r\n'
    (no_settings / "pyproject.toml").write_bytes(b"\xef\xbb\xbf" + text.encode())
    settings = load_settings()
    assert (settings.image, settings.debian_packages) == ("bookworm", ("git",))
    assert settings.env == {"A": "é"}


def test_a_project_is_found_through_a_link_to_a_subfolder(no_settings, tmp_path):
    write(no_settings, 'lock = "ci/big.lock"')
    (no_settings / "src").mkdir()
    (tmp_path / "link").symlink_to(no_settings / "src")
    assert load_settings(tmp_path / "link").lock == no_settings.resolve() / "ci/big.lock"


def test_the_projects_lock_is_followed_unless_turned_off(no_settings, monkeypatch):
    write(no_settings, "")
    (no_settings / "endian.lock").touch()
    assert load_settings().lock == no_settings.resolve() / "endian.lock"
    monkeypatch.setenv("ENDIAN_LOCK", "none")
    assert load_settings().lock is None


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('imgae = "forky"', "no setting 'imgae'; did you mean 'image'"),
        ('debian-package = ["git"]', "did you mean 'debian-packages'"),
        ("zzz = 1", "choose from image, python, mirror"),
        ('backend = "prot"', "no backend 'prot'; did you mean 'proot'"),
        ('debian-packages = "git"', "must be a list of strings"),
        ("image = 12", "image must be a string"),
        ('image = "../etc"', "must name a Debian suite"),
        ('mirror = "example.org/debian"', "must start with http://"),
        ('lock = "~no-such-user/endian.lock"', "lock names a home folder that is not known"),
        ("env = {DEBUG = true}", "env cannot set 'DEBUG'"),
        ("image = ", "not valid TOML"),
    ],
)
def test_a_bad_setting_names_the_file_and_the_fault(no_settings, table, message):
    write(no_settings, table)
    with pytest.raises(MalformedError, match=f"pyproject.toml: .*{message}"):
        load_settings()


def test_other_encodings(no_settings):
    write(no_settings, 'env.A = "é"', "utf-8-sig")
    assert load_settings().env == {"A": "é"}
    write(no_settings, 'env.A = "é"', "latin-1")
    with pytest.raises(MalformedError, match="not valid UTF-8"):
        load_settings()


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("ENDIAN_BACKEND", "docker")
    with pytest.raises(MalformedError, match="ENDIAN_BACKEND: there is no backend 'docker'"):
        load_settings()


def test_the_cache_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("ENDIAN_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert load_settings().cache_dir == tmp_path.resolve() / ".cache/endian"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert load_settings().cache_dir == tmp_path.resolve() / "xdg/endian"
    monkeypatch.setenv("ENDIAN_CACHE_DIR", "/a:b")
    with pytest.raises(HostError, match="colon"):
        load_settings()
