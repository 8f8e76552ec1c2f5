"""Settings: an option, then an `ENDIAN_*` variable, then endian.toml or `[tool.endian]`."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from endian.checkout import find_root
from endian.core.errors import HostError, MalformedError, located
from endian.text import dig, read_toml, read_toml_if_any

BACKENDS = ("namespace", "host-binfmt", "proot", "direct")
RUNNERS = ("pytest", "ctest", "meson", "cargo")
FILE_NAME = "endian.toml"
LOCK_NAME = "endian.lock"
NO_LOCK = "none"

_TEXTS = ("image", "python", "mirror", "snapshot-mirror", "backend", "lock", "keyring", "runner")
_LISTS = (
    "debian-packages",
    "python-packages",
    "extras",
    "omit",
    "accept-fallback",
    "select",
    "ignore",
    "exclude",
    "configure-args",
)
_CHOICES = {"backend": ("auto", *BACKENDS), "runner": ("auto", *RUNNERS)}
KEYS = (*_TEXTS, *_LISTS, "env")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings in force. docs/reference/settings.md is generated from the docstrings here."""

    cache_dir: Path
    project_dir: Path | None = None
    settings_dir: Path | None = None  # The folder of the endian.toml or pyproject.toml in use.
    rebuild: str = ""  # Only the engine sets this, to compile the project in another way.
    image: str = "forky"
    """The Debian suite that the s390x guest is built from."""
    python: str | None = None
    """The guest's Python version, such as `"3.13"`. By default it is the host's version if the
    suite has that, or else the suite's default. Debian's compiled modules serve only the versions
    that they were built for, so NumPy may need a long build. `verify` always uses the default."""
    mirror: str | None = None
    """The Debian mirror, as an `http`, `https` or `file` address that may hold `user:password@`.
    By default it is the one in the host's apt sources, or else a public one."""
    snapshot_mirror: str | None = None
    """A second source for locked package files that the mirror no longer has. By default it is
    Debian's snapshot service at the lock's date, unless `keyring` is set."""
    keyring: Path | None = None
    """A file of OpenPGP keys to trust in place of Debian's, for a mirror that signs its index."""
    backend: str = "auto"
    """How to enter the guest: `auto`, `namespace`, `host-binfmt`, `proot` or `direct`."""
    lock: Path | None = None
    """The lock file that pins Debian's packages. By default it is the project's `endian.lock`,
    if there is one. `none` follows no lock."""
    debian_packages: tuple[str, ...] = ()
    """More Debian packages for the guest and for builds. `--package` adds to this list."""
    python_packages: tuple[str, ...] = ()
    """More requirements for the guest. Each replaces all other requirements of its name. In the
    variable, only spaces separate them."""
    extras: tuple[str, ...] | None = None
    """The extras, dependency groups and requirements files that the tests need. By default
    endian works them out from the project."""
    omit: tuple[str, ...] = ()
    """Python packages that the guest never gets, whatever requires them."""
    accept_fallback: tuple[str, ...] = ()
    """Compiled modules, or whole projects, that the tests may run without on s390x."""
    env: Mapping[str, str] = field(default_factory=dict)
    """A table of environment variables for tests and builds in the guest."""
    runner: str = "auto"
    """What `endian test` runs: `pytest`, `ctest`, `meson` or `cargo`. By default it goes by the
    project's files."""
    configure_args: tuple[str, ...] = ()
    """More arguments for `cmake` or `meson setup`. The variable is split as a shell would."""
    select: tuple[str, ...] = ("ALL",)
    """The lint rules to run, as codes or their prefixes."""
    ignore: tuple[str, ...] = ()
    """The lint rules to leave out. If `select` matches a rule too, the longer prefix wins."""
    exclude: tuple[str, ...] = ()
    """The paths that lint leaves out, written as in `.gitignore`. In the variable, only commas
    separate them."""


def load_settings(
    start: Path | None = None,
    *,
    image: str | None = None,
    mirror: str | None = None,
    snapshot_mirror: str | None = None,
    backend: str | None = None,
    lock: str | Path | None = None,
    debian_packages: Iterable[str] = (),
    select: str | None = None,
    ignore: str | None = None,
    needs_cache: bool = True,
) -> Settings:
    """Read the settings of the project that holds `start`. None means that an option is unset."""
    start = (start or Path.cwd()).resolve()
    root = find_root(start)
    project = _settings_folder(start)
    options = {
        "image": image,
        "mirror": mirror,
        "snapshot-mirror": snapshot_mirror,
        "backend": backend,
        "lock": lock,
        "select": select,
        "ignore": ignore,
    }
    values = _from_files(project) if project else {}
    for key in (*_TEXTS, *_LISTS):
        variable = "ENDIAN_" + key.upper().replace("-", "_")
        if text := os.environ.get(variable, "").strip():
            with located(variable):
                values[key] = _checked(key, _split(key, text), Path.cwd())
    for key, option in options.items():
        if option is not None:
            values[key] = _checked(key, _split(key, str(option)), Path.cwd())
    added = _checked("debian-packages", list(debian_packages), Path.cwd())
    values["debian-packages"] = (*values.get("debian-packages", ()), *added)
    locks = (folder / LOCK_NAME for folder in (root, project or Path.cwd()) if folder)
    values.setdefault("lock", next(filter(os.path.isfile, locks), None))
    named = {key.replace("-", "_"): value for key, value in values.items()}
    cache_dir = _cache_dir() if needs_cache else Path(os.devnull)
    return Settings(cache_dir=cache_dir, project_dir=root, settings_dir=project, **named)


def _settings_folder(start: Path) -> Path | None:
    """Find the nearest folder with a settings file, from `start` upwards, as pytest and uv do."""
    for folder in (start, *start.parents):
        # Unlike pathlib, os.path does not raise for a folder that we may not enter.
        if any(map(os.path.isfile, (folder / FILE_NAME, folder / "pyproject.toml"))):
            return folder
    return None


def _from_files(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    table = dig(read_toml_if_any(file), "tool.endian", {})
    if not isinstance(table, dict):
        raise MalformedError(f"{file}: tool.endian must be a table")
    if (folder / FILE_NAME).is_file():
        if table:
            raise MalformedError(
                f"{folder} has settings in both {FILE_NAME} and pyproject.toml; keep only one"
            )
        file = folder / FILE_NAME
        table = read_toml(file)
        if "tool" in table:
            raise MalformedError(f"{file}: write the settings with no [tool.endian] header")
    values = {}
    with located(str(file)):
        for written, value in table.items():
            key = written.lower().replace("_", "-")
            if key not in KEYS:
                raise MalformedError(f"endian has no setting {written!r}; {_hint(key, KEYS)}")
            values[key] = _checked(key, value, folder)
    return values


def _split(key: str, text: str) -> str | list[str]:
    """Split the text of a variable or an option into items, if the setting is a list."""
    if key in _TEXTS:
        return text
    if key == "python-packages":
        return text.split()  # A comma may be part of a requirement, as in "numpy>=1,<3".
    if key == "configure-args":
        try:
            return shlex.split(text)
        except ValueError as error:
            raise MalformedError(str(error)) from None
    if key == "exclude":
        return text.split(",")  # A space may be part of a path.
    return text.replace(",", " ").split()


def _checked(key: str, value: Any, folder: Path) -> Any:
    """Check `value`, and convert it to what `Settings` holds. Paths are relative to `folder`."""
    if key == "env":
        return _checked_variables(value)
    if key in _LISTS:
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise MalformedError(f"{key} must be a list of strings, not {value!r}")
        return tuple(item.strip() for item in value)
    if not isinstance(value, str) or not value or "\0" in value:
        raise MalformedError(f"{key} must be a string that is not empty, not {value!r}")
    if key in ("lock", "keyring"):
        try:
            return None if value == NO_LOCK else folder / Path(value).expanduser()
        except RuntimeError:
            raise MalformedError(f"{key} names a home folder that is not known: {value}") from None
    if (key, value) == ("snapshot-mirror", "none"):
        return value
    if key.endswith("mirror"):
        if not re.fullmatch(r"(https?://[^/\s]+|file://)(/.*)?", value, re.IGNORECASE):
            raise MalformedError(f"{key} must start with http://, https:// or file:///")
        return value.rstrip("/")
    value = value.lower()
    if key in _CHOICES and value not in _CHOICES[key]:
        raise MalformedError(f"there is no {key} {value!r}; {_hint(value, _CHOICES[key])}")
    if key == "python" and not re.fullmatch(r"3\.\d+", value):
        raise MalformedError(f"python must be a version such as 3.13, not {value!r}")
    if key == "image" and not re.fullmatch(r"[a-z][a-z0-9-]*", value):
        raise MalformedError(f"image must name a Debian suite, such as forky, not {value!r}")
    return value


def _checked_variables(table: Any) -> dict[str, str]:
    if not isinstance(table, dict):
        raise MalformedError(f"env must be a table of variables, not {table!r}")
    for name, value in table.items():
        if type(value) not in (str, int) or not name or "=" in name or "\0" in f"{name}{value}":
            raise MalformedError(f'env cannot set {name!r} to {value!r}; write NAME = "text"')
    return {name: str(value) for name, value in table.items()}


def _hint(word: str, choices: tuple[str, ...]) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(word, choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(choices)}"


def user_folder(kind: Literal["cache", "config"]) -> Path:
    """Return the user's XDG folder of this kind. It starts with ~ if the user has no home."""
    chosen = os.environ.get(f"XDG_{kind.upper()}_HOME", "")
    return Path(chosen if chosen.startswith("/") else os.path.expanduser(f"~/.{kind}"))  # noqa: PTH111


def _cache_dir() -> Path:
    chosen = os.environ.get("ENDIAN_CACHE_DIR") or user_folder("cache") / "endian"
    try:
        folder = Path(chosen).expanduser().resolve()
    except RuntimeError:
        raise HostError("this user has no home folder; set ENDIAN_CACHE_DIR") from None
    if os.name == "posix" and ":" in str(folder):
        raise HostError(
            f"the cache {folder} has a colon in its path, which search paths cannot hold; "
            "set ENDIAN_CACHE_DIR to another folder"
        )
    return folder
