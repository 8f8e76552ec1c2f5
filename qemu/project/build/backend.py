"""Running a project's build backend in a container with the toolchain."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from packaging.requirements import Requirement

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.container import Container, Launch
from endian.qemu.images import Image, ensure_image
from endian.qemu.images.bytecode import bytecode_folder
from endian.qemu.progress import step
from endian.qemu.project.build.failure import excerpt
from endian.qemu.project.build.inputs import BuildInputs, variable_digests
from endian.qemu.project.build.source_copy import SourceCopy
from endian.qemu.project.build.syscalls import PathListener
from endian.qemu.project.build.toolchain import PROVIDED, Toolchain
from endian.qemu.project.failures import BuildError
from endian.qemu.project.guest import build_hooks, native_cython, variable_log
from endian.qemu.project.resolve.plan import PackagePlan
from endian.qemu.project.resolve.planner import Planner
from endian.qemu.project.survey.metadata import Declared
from endian.qemu.project.survey.needs import Needs
from endian.qemu.project.survey.requirements import parse
from endian.qemu.project.survey.target import Target
from endian.qemu.project.userbase.assembly import UserBaseParts, assemble
from endian.qemu.project.userbase.store import install_wheel
from endian.qemu.settings import Settings

_DRIVER = Path(build_hooks.__file__)
# These differ from one terminal or command to the next, so a build is not shown them.
_OF_THE_SESSION = (
    *("_", "OLDPWD", "SHLVL", "PYTEST_CURRENT_TEST", "PYTEST_VERSION", "PYTHONHASHSEED"),
    *("TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "PY_COLORS"),
)


@contextmanager
def workspace(settings: Settings, project: Declared, target: Target) -> Iterator[Path]:
    """An empty folder for one build. It has a fixed name, so a killed build's is cleared."""
    folder = cache.scratch(settings) / "builds" / cache.digest(project.root, target)
    with cache.locked(folder):
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "tmp").mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def build_needs(project: Declared, target: Target) -> Needs:
    """The Python packages that `project` declares for its build."""
    needs = Needs(omit=set(PROVIDED))
    needs.required = list(filter(target.applies, project.build_requires))
    script = project.root / "setup.py"
    if not project.declares_build and script.is_file():
        # Such a setup.py takes its tools from the environment that it is run in.
        pattern = rb"^\s*(?:from|import)\s+(Cython|cffi|numpy|pybind11)\b"
        names = sorted(set(re.findall(pattern, script.read_bytes(), re.M)))
        needs.required += (parse(name.decode()) for name in names)
    return needs


class BuildBackend:
    """The PEP 517 backend of `project`, at work on a copy of its `files` in the folder `work`."""

    def __init__(
        self,
        project: Declared,
        files: list[str],
        work: Path,
        planner: Planner,
        libraries: Sequence[str] = (),
        programs: Sequence[str] = (),
    ) -> None:
        """`libraries` and `programs` are further Debian packages: the target's, and the host's."""
        self._libraries, self._programs = libraries, programs
        self.output = b""
        self._project = project
        self._name = str(project.name)
        self._work = work
        self._planner = planner
        self._copy = SourceCopy(project.root, files, work, planner.settings.cache_dir)
        self._variables = dict(os.environ)
        self._replaced: set[str] = set()
        self._heard = True

    @property
    def looked_for(self) -> set[str]:
        """The paths of the image that the build opened or asked after, found or not."""
        return self._copy.system

    def build(self, tools: PackagePlan, packages: list[str], folder: Path) -> list[Requirement]:
        """Leave the installed project in `folder`/site, and the output in `folder`/build.log.

        The first call may instead return further tools that the backend asks for.
        """
        (folder / "build.log").write_bytes(output := self._run(tools, packages))
        for wheel in self._work.glob("*.whl"):
            install_wheel(wheel, folder / "site")
            return []
        asked = json.loads((self._work / build_hooks.ASKS).read_bytes())
        if not asked:
            raise self._failure(output)
        return list(map(parse, asked))

    def inputs(self, shipped: list[tuple[str, str]]) -> BuildInputs:
        """After the build. See `SourceCopy.inputs`."""
        log = self._work / "variables"
        asked = os.fsdecode(log.read_bytes()).split("\0") if log.exists() else []
        copied, outside = self._copy.inputs(shipped, heard=self._heard)
        variables = variable_digests(self._variables)
        return BuildInputs(
            str(self._project.root),
            copied,
            outside,
            variables,
            asked,
            sorted(self._replaced),
            self._copy.scripts(),
        )

    def _run(self, tools: PackagePlan, packages: list[str]) -> bytes:
        project, settings, target = self._project, self._planner.settings, self._planner.target
        toolchain = Toolchain.for_project(project, target, tools)
        image = self._image(toolchain, tools)
        contents = UserBaseParts(packages, aliases=toolchain.aliases())
        contents.texts["_endian_variable_log.py"] = Path(variable_log.__file__).read_text()
        contents.texts["_endian_variable_log.pth"] = "import _endian_variable_log\n"
        variables = dict.fromkeys(_OF_THE_SESSION) | toolchain.variables()
        variables |= {"TMPDIR": f"{self._work}/tmp", variable_log.LOG: f"{self._work}/variables"}
        if image.emulated and "python3" in toolchain.tools:
            variables |= self._native_cython(contents, image.host_program("python3"))
        base = assemble(contents, self._planner.store.folder / "tools", image, settings)
        if not (project.root / "PKG-INFO").is_file():
            # The copy has no repository to take a version from.
            variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = project.version or "0"
        launch = Launch(
            [
                "python3",
                "-P",
                str(_DRIVER),
                str(self._work),
                project.backend,
                *project.backend_path,
            ],
            cwd=self._copy.folder,
            env={name: value for name, value in variables.items() if name not in settings.env},
            path=[base / "bin"],
            packages=base,
            binds=[_DRIVER.parent],
        )
        # An earlier build's bytecode would stand in for a script of the same size and date.
        earlier = bytecode_folder(image, settings) / self._work.relative_to("/")
        shutil.rmtree(earlier, ignore_errors=True)
        with step(f"building {self._name} for {target.machine}"):
            return self._listen(Container(image, settings), launch)

    def _image(self, toolchain: Toolchain, tools: PackagePlan) -> Image:
        settings, target = self._planner.settings, self._planner.target
        if not Container(ensure_image(settings), settings).backend.has_root:
            raise BuildError(
                self._name,
                "the direct backend cannot run a compiler",
                "`endian doctor` says what the other backends need of this host",
            )
        libraries = [*toolchain.libraries, *tools.debian_packages, *self._libraries]
        programs = [*toolchain.tools, *self._programs]
        try:
            return ensure_image(settings, libraries, programs, architecture=target.architecture)
        except HostError as error:
            if not settings.lock:
                raise
            raise BuildError(self._name, str(error)) from None

    def _listen(self, container: Container, launch: Launch) -> bytes:
        given = container.plan(launch).env
        names = {*given, *self._variables, *launch.env}
        self._replaced |= {
            n for n in names if given.get(n) != self._variables.get(n) or n in launch.env
        }
        with (
            PathListener(self._copy.hear) as listener,
            container.popen(
                launch,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                preexec_fn=listener.attach,
            ) as process,
        ):
            try:
                output = self.output = process.communicate()[0]
            except BaseException:
                process.kill()
                raise
        self._heard &= listener.complete
        if process.returncode:
            raise self._failure(output)
        return output

    def _native_cython(self, contents: UserBaseParts, python: str) -> dict[str, str]:
        contents.texts["_endian_cython.py"] = Path(native_cython.__file__).read_text()
        script = f"#!{python}\nimport _endian_cython\n_endian_cython.command_line()\n"
        contents.scripts = {"cython": script}
        in_process = not self._project.backend.startswith(("mesonpy", "scikit_build_core"))
        return {
            native_cython.PYTHON: python,
            native_cython.MACHINE: self._planner.target.machine,
            "ENDIAN_DELEGATE_CYTHON": "1" if in_process else "",
        }

    def _failure(self, output: bytes) -> BuildError:
        log = self._work.with_name(f"{self._name}-{self._planner.target.machine}.log")
        log.write_bytes(output)
        advice = "If a library's headers are missing, add its -dev package to debian-packages."
        return BuildError(
            self._name, f"its build failed (the log is {log})", advice + excerpt(output)
        )
