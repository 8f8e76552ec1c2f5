"""Running a project's build backend in a container with the toolchain."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from endian.core.errors import HostError
from endian.progress import step
from endian.qemu import cache
from endian.qemu.container import Container, Launch
from endian.qemu.debian.suites import GUEST
from endian.qemu.environment.crossbuild.cargo_target import CargoTarget, kept_target
from endian.qemu.environment.crossbuild.error_excerpt import excerpt
from endian.qemu.environment.crossbuild.inputs import BuildInputs, tool_variables
from endian.qemu.environment.crossbuild.source_copy import SourceCopy, is_release
from endian.qemu.environment.crossbuild.syscalls import PathListener, Use
from endian.qemu.environment.crossbuild.toolchain import PROVIDED, Toolchain, rebuilds
from endian.qemu.environment.crossbuild.toolchain.advice import explain
from endian.qemu.environment.crossbuild.toolchain.build_script import as_on_s390x
from endian.qemu.environment.crossbuild.toolchain.context import BuildContext
from endian.qemu.environment.crossbuild.toolchain.rust import cargo_home
from endian.qemu.environment.crossbuild.toolchain.table import ACCELERATORS
from endian.qemu.environment.discovery.languages import languages_of
from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.needs import Needs
from endian.qemu.environment.discovery.repository import has_scm_version
from endian.qemu.environment.discovery.requirements import parse
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.failures import BuildError
from endian.qemu.environment.guest import build_hooks, native_cython, variable_log
from endian.qemu.environment.pypi.links import Link
from endian.qemu.environment.resolve.plan import PackagePlan
from endian.qemu.environment.resolve.planner import Planner
from endian.qemu.environment.userbase.assembly import UserBaseParts, assemble
from endian.qemu.images import Image, ensure_image
from endian.qemu.images.bytecode import bytecode_folder
from endian.settings import Settings

_DRIVER = Path(build_hooks.__file__)
# These differ from one terminal or command to the next, so a build is not shown them.
_TERMINAL_VARIABLES = (
    *("_", "OLDPWD", "SHLVL", "PYTEST_CURRENT_TEST", "PYTEST_VERSION", "PYTHONHASHSEED"),
    *("TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "PY_COLORS"),
)
# git must work on the copy, even under a hook, and without the user's filters, such as LFS.
_GIT = dict.fromkeys(("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")) | {
    "GIT_CONFIG_GLOBAL": os.devnull
}


@contextmanager
def workspace(settings: Settings, project: ProjectMetadata, target: Target) -> Iterator[Path]:
    """Yield an empty folder for one build. Its name is fixed, so a killed build leaves no trace."""
    folder = cache.scratch(settings) / "builds" / cache.digest(project.root, target)
    with cache.locked(folder):
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "tmp").mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def rebuild_of(project: ProjectMetadata, settings: Settings) -> str:
    """Return the setting `rebuild` for a checkout. Source releases keep their usual builds."""
    return "" if is_release(project.root, settings) else settings.rebuild


def build_needs(project: ProjectMetadata, target: Target) -> Needs:
    """Return the Python packages that `project` declares for its build."""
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
    """Runs the PEP 517 backend of `project` on a copy of its `files` in the folder `work`."""

    def __init__(
        self,
        project: ProjectMetadata,
        files: list[str],
        work: Path,
        planner: Planner,
        libraries: Sequence[str] = (),
        programs: Sequence[str] = (),
        variables: Mapping[str, str] = {},
    ) -> None:
        """`libraries` and `programs` are further Debian packages: the target's, and the host's."""
        self._libraries, self._programs, self._added = libraries, programs, variables
        self.output = b""
        self.image: Image | None = None
        self._project = project
        self._name = str(project.name)
        self._work = work
        self._planner = planner
        adapt = as_on_s390x if planner.target.architecture == GUEST else None
        self._copy = SourceCopy(project.root, files, work, planner.settings, adapt)
        self._variables = dict(os.environ)
        self._replaced: set[str] = set()
        self._looked_up: set[str] = set()
        self._traced = True
        self._cargo: CargoTarget | None = None

    @property
    def looked_for(self) -> set[str]:
        """The paths of the image that the build opened or checked for, found or not."""
        return self._copy.system

    @property
    def unset_variables(self) -> set[str]:
        """The variables that the build looked up, and that the user has not set."""
        return self._looked_up - {*self._variables, *self._planner.settings.env}

    def build(self, tools: PackagePlan, packages: list[str], folder: Path) -> list[Requirement]:
        """Leave the installed project in `folder`/site, and the output in `folder`/build.log.

        The first call may instead return further tools that the backend asks for.
        """
        project, settings, target = self._project, self._planner.settings, self._planner.target
        rebuild = rebuild_of(project, settings)
        programs = [*self._programs, *rebuilds.packages(rebuild, languages_of(project))]
        toolchain = Toolchain.for_project(project, target, tools, programs)
        image = self.image = self._image(toolchain, tools)
        context = BuildContext(project, target, image, self._work, cache.scratch(settings), rebuild)
        launch = self._launch(toolchain, context, packages)
        with step(f"building {self._name} for {target.machine}"):
            run = self._run_with_cargo if "Rust" in toolchain.languages else self._run
            if not run(context, launch):
                raise self._failure(context)
        (folder / "build.log").write_bytes(self.output)
        if wheel := next(self._work.glob("*.whl"), None):
            self._planner.store.install(Link(_named(wheel).as_uri()), target, folder / "site")
            return []
        asked = json.loads((self._work / build_hooks.ASKS).read_bytes())
        if not asked:
            raise self._failure(context)
        return list(map(parse, asked))

    def inputs(self, shipped: list[tuple[str, str]]) -> BuildInputs:
        """Return all that the finished build read. See `SourceCopy.inputs` for `shipped`."""
        asked = [*sorted(self._looked_up), *(self._cargo.variables if self._cargo else ())]
        copied, outside = self._copy.inputs(shipped, traced=self._traced)
        replaced = sorted(self._replaced - self.unset_variables.intersection(self._added))
        root, scripts = str(self._project.root), self._copy.scripts()
        inputs = BuildInputs(root, copied, outside, {}, asked, replaced, scripts, self._traced)
        inputs.note_variables(self._variables)
        return inputs

    def _launch(self, toolchain: Toolchain, context: BuildContext, packages: list[str]) -> Launch:
        project, settings, image = self._project, self._planner.settings, context.image
        setup = toolchain.setup(context)
        contents = UserBaseParts(packages, aliases=setup.aliases, scripts=setup.scripts)
        contents.texts["_endian_variable_log.py"] = Path(variable_log.__file__).read_text()
        contents.texts["_endian_variable_log.pth"] = "import _endian_variable_log\n"
        variables = dict.fromkeys(_TERMINAL_VARIABLES) | setup.variables
        variables |= {"TMPDIR": f"{self._work}/tmp", variable_log.LOG: f"{self._work}/variables"}
        if image.emulated and "python3" in toolchain.tools:
            variables |= self._native_cython(contents, image.host_program("python3"))
        base = assemble(contents, self._planner.store.folder / "tools", image, settings)
        variables |= _GIT | dict(self._added)
        if settings.env.keys() & {"CFLAGS", "CXXFLAGS"}:
            variables["CPPFLAGS"] = None  # Ours would come after the user's, and undo a -g.
        versioned = "git" in image.packages | image.host_packages and has_scm_version(project)
        if not versioned and not (project.root / "PKG-INFO").is_file():
            variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = project.version or "0"
        # An earlier build's bytecode would stand in for a script of the same size and date.
        earlier = bytecode_folder(image, settings) / self._work.relative_to("/")
        shutil.rmtree(earlier, ignore_errors=True)
        arguments = [str(self._work), project.backend, *project.backend_path]
        return Launch(
            ["python3", "-P", str(_DRIVER), *arguments],
            cwd=self._copy.folder,
            env={name: value for name, value in variables.items() if name not in settings.env},
            path=[base / "bin"],
            packages=base,
            binds=[_DRIVER.parent, *setup.binds],
        )

    def _image(self, toolchain: Toolchain, tools: PackagePlan) -> Image:
        settings, target = self._planner.settings, self._planner.target
        if not Container(ensure_image(settings), settings).backend.has_root:
            advice = "`endian doctor` says what the other backends need of this host"
            raise BuildError(self._name, "the direct backend cannot run a compiler", advice)
        libraries = [*toolchain.libraries, *tools.debian_packages, *self._libraries]
        with suppress(HostError):
            return ensure_image(
                settings, libraries, toolchain.tools, architecture=target.architecture
            )
        programs = [name for name in toolchain.tools if name not in ACCELERATORS]
        try:
            return ensure_image(settings, libraries, programs, architecture=target.architecture)
        except HostError as error:
            if not settings.lock:
                raise
            raise BuildError(self._name, str(error)) from None

    def _run_with_cargo(self, context: BuildContext, launch: Launch) -> bool:
        self._copy.cargo_home = cargo_home(context.scratch)
        env = self._planner.settings.env
        key = cache.digest(
            context.image.id, launch.packages, launch.env, dict(env), tool_variables()
        )
        with kept_target(context, self._copy, key) as cargo:
            self._cargo = cargo
            succeeded = self._run(context, replace(launch, env={**launch.env, **cargo.settings}))
            if self._traced:
                cargo.keep(built=any(self._work.glob("*.whl")))
        return succeeded

    def _record(self, path: str, use: Use, pid: int) -> None:
        self._copy.record(path, use, pid)
        if self._cargo:
            self._cargo.record(path, use, pid)

    def _run(self, context: BuildContext, launch: Launch) -> bool:
        container = Container(context.image, self._planner.settings, for_build=True)
        given = container.plan(launch).env
        changed = (n for n in {*given, *self._variables} if given.get(n) != self._variables.get(n))
        self._replaced.update(changed, launch.env)
        with PathListener(self._record) as listener:
            done = container.capture(launch, stderr=subprocess.STDOUT, preexec_fn=listener.attach)
        self.output = done.stdout
        self._traced &= listener.complete
        if (log := self._work / "variables").exists():
            self._looked_up = set(os.fsdecode(log.read_bytes()).split("\0"))
        return not done.returncode

    def _native_cython(self, contents: UserBaseParts, python: str) -> dict[str, str]:
        contents.texts["_endian_cython.py"] = Path(native_cython.__file__).read_text()
        script = f"#!{python}\nimport _endian_cython\n_endian_cython.command_line()\n"
        contents.scripts = {**contents.scripts, "cython": script}
        in_process = not self._project.backend.startswith(("mesonpy", "scikit_build_core"))
        return {
            native_cython.PYTHON: python,
            native_cython.MACHINE: self._planner.target.machine,
            "ENDIAN_DELEGATE_CYTHON": "1" if in_process else "",
        }

    def _failure(self, context: BuildContext) -> BuildError:
        log = self._work.with_name(f"{self._name}-{self._planner.target.machine}.log")
        log.write_bytes(self.output)
        problem, advice = explain(self.output, context)
        advice = (advice or "It said:") + excerpt(self.output)
        return BuildError(self._name, f"{problem} (the log is {log})", advice)


def _named(wheel: Path) -> Path:
    """Lower the case of setuptools' default name, UNKNOWN, which uv takes for a missing field."""
    if not wheel.name.lower().startswith("unknown-"):
        return wheel
    with zipfile.ZipFile(wheel) as archive:
        files = {entry: archive.read(entry) for entry in archive.infolist()}
    with zipfile.ZipFile(wheel, "w") as archive:
        for entry, data in files.items():
            if entry.filename.endswith(".dist-info/METADATA"):
                data = data.replace(b"Name: UNKNOWN", b"Name: unknown", 1)
            archive.writestr(entry, data)
    return wheel
