"""Running uv, with pip's and Poetry's settings translated for it."""

import os
import re
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu.environment.discovery.origins import Origin
from endian.qemu.environment.pypi.settings import PYPI, IndexSettings, uv_tables, with_login
from endian.qemu.urls import without_password
from endian.text import read_utf8

_INDEX_VARIABLES = re.compile(r"UV_(INDEX|DEFAULT_INDEX|INDEX_URL|EXTRA_INDEX_URL|CONFIG_FILE)")
_PIP_OPTIONS = {
    "client-cert": ["SSL_CLIENT_CERT"],
    "proxy": ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"],
}


class UvError(HostError):
    """uv failed. The message is uv's own, on one line and without passwords."""

    def __init__(self, output: str) -> None:
        lines = (line.strip() for line in without_password(output).splitlines())
        kept = (line for line in lines if not line.startswith("warning: The requested Python"))
        text = re.sub(r"\s*\b(error|warning|cause|hint): ", "; ", " ".join(filter(None, kept)))
        super().__init__(text.removeprefix("; "))
        self.unsatisfiable = "No solution found" in output
        """The indexes answered, and had nothing that meets the requirements."""


class Uv:
    """uv, run in the project's folder so that it finds the user's settings by its own rules."""

    def __init__(self, root: Path, settings: IndexSettings) -> None:
        self.settings = settings
        self._root = root
        # A cache that outlived the run would hold stale index pages and second copies of wheels.
        self.folder = Path(tempfile.mkdtemp(prefix="endian-uv-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._variables = {**os.environ, **self._network_variables()}
        self._project = root
        self.problem = ""
        """Why uv's settings cannot be read. No index is asked then, as it may be the wrong one."""
        extra, default = self._own_indexes()
        # uv's own default index takes the place of pip's, as both stand for the public one.
        replaced = settings.usual if default != PYPI and not settings.usual_is_required else None
        others = [default if url == replaced else url for url in settings.indexes]
        self.indexes = [*extra, *filter(None, others)] if not settings.no_index else []
        """All the indexes, in the order in which uv asks them."""
        self._index_variables = {}
        if others and others[-1] != default:
            self._index_variables["UV_DEFAULT_INDEX"] = others[-1]
        if others[:-1]:
            # uv asks the indexes of a variable before those of its files, which must stay first.
            self._index_variables["UV_EXTRA_INDEX_URL"] = " ".join([*extra, *others[:-1]])

    def pip(
        self,
        arguments: Sequence[str | Path],
        text: str = "",
        *,
        origin: Origin | None = None,
        find_links: Sequence[str] | None = None,
    ) -> str:
        """Run `uv pip` with `text` as its input, and return its output.

        With an `origin`, uv may ask only that origin's index, if it has one, and local folders.
        `find_links` replaces the user's own.
        """
        variables, options = dict(self._variables), []
        links = list(self.settings.find_links if find_links is None else find_links)
        if origin is None and not self.problem:
            variables |= self._index_variables
            has_index = bool(self.indexes)
        else:
            options.append("--no-config")
            variables = {n: v for n, v in variables.items() if not _INDEX_VARIABLES.fullmatch(n)}
            links = [url for url in links if url.startswith("file:")]
            index = origin.index if origin else None
            has_index = bool(index and not index.flat and not self.settings.no_index)
            if index and index.flat:
                links.append(with_login(index))
            elif index:
                variables["UV_DEFAULT_INDEX"] = with_login(index) or self.settings.usual
        variables.pop("UV_FIND_LINKS", None)
        if links:
            variables["UV_FIND_LINKS"] = ",".join(links)
        if not has_index:
            options.append("--no-index")
        return self._run([*arguments, *options], text, variables).stdout

    def _run(
        self, arguments: Sequence[str | Path], text: str, variables: Mapping[str, str]
    ) -> "subprocess.CompletedProcess[str]":
        import uv

        # Addresses go in variables and not in arguments, which other users can read.
        command = [uv.find_uv_bin(), "pip", *arguments, "--python", sys.executable]
        command += ["--no-python-downloads", "--color=never", "--no-progress"]
        command += ["--cache-dir", self.folder / "cache", "--project", self._project]
        done = subprocess.run(
            command,
            input=text,
            capture_output=True,
            cwd=self._root,
            env=variables,
            encoding="utf-8",
        )
        if done.returncode in (-signal.SIGINT, 128 + signal.SIGINT):
            raise KeyboardInterrupt
        if done.returncode:
            raise UvError(done.stderr)
        return done

    def _own_indexes(self) -> tuple[list[str], str]:
        """Ask uv for the extra indexes and the default index that its own settings name."""
        command = ["compile", "-", "--emit-index-url", "--no-header", "--format=requirements.txt"]
        path, nearest_table = next(uv_tables(self._root), (self._root, {}))
        if "required-version" in nearest_table:
            # The project pins the uv of its contributors, and uv would refuse to run.
            self._project = self.folder / "project"
            self._project.mkdir()
            text = re.sub(r"(?m)^[ \t]*[\w.]*required-version\b.*", "", read_utf8(path))
            (self._project / path.name).write_text(text, encoding="utf-8")
        try:
            done = self._run(command, "", self._variables)
            if "during settings discovery" in done.stderr:
                raise UvError(done.stderr.partition("warning: No dependencies")[0])
        except UvError as error:
            self.problem = f"uv's settings could not be read ({error})"
            return [], PYPI
        extra = re.findall(r"(?m)^--extra-index-url (.+)", done.stdout)
        default = re.search(r"(?m)^--index-url (.+)", done.stdout)
        return extra, default[1] if default else ""

    def _network_variables(self) -> dict[str, str]:
        options = self.settings.options
        variables = {
            variable: options[name]
            for name, names in _PIP_OPTIONS.items()
            if name in options
            for variable in names
        }
        if self.settings.trusted_hosts:
            variables["UV_INSECURE_HOST"] = " ".join(self.settings.trusted_hosts)
        if options.get("keyring-provider") == "subprocess":
            variables["UV_KEYRING_PROVIDER"] = "subprocess"
        variables["UV_HTTP_TIMEOUT"] = os.environ.get("UV_HTTP_TIMEOUT", str(self.timeout))
        # By itself uv trusts only its built-in certificates. pip trusts the system's, and its own.
        sources = [Path(p) for p in (ssl.get_default_verify_paths().cafile, self.ca_bundle) if p]
        files = [file for path in sources for file in (path, *path.glob("*")) if file.is_file()]
        if files:
            bundle = self.folder / "certificates.pem"
            bundle.write_bytes(b"\n".join(file.read_bytes() for file in dict.fromkeys(files)))
            variables["SSL_CERT_FILE"] = str(bundle)
        return variables

    @property
    def ca_bundle(self) -> str | None:
        """The file of the certificates that pip was told to trust."""
        named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        return self.settings.options.get("cert") or named

    @property
    def timeout(self) -> int:
        seconds = re.match(r"[1-9]\d*", self.settings.options.get("timeout", ""))
        return int(seconds[0]) if seconds else 30
