"""Running a project's build backend in a container with the toolchain."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging.requirements import Requirement

from endian.core.errors import printable
from endian.qemu import cache
from endian.qemu.container import Container, Launch
from endian.qemu.images import ensure_image
from endian.qemu.progress import step
from endian.qemu.project.build.toolchain import PROVIDED, Toolchain
from endian.qemu.project.failures import BuildError
from endian.qemu.project.guest import build_hooks, native_cython
from endian.qemu.project.resolve.plan import PackagePlan
from endian.qemu.project.resolve.planner import Planner
from endian.qemu.project.survey.metadata import Declared
from endian.qemu.project.survey.needs import Needs
from endian.qemu.project.survey.requirements import parse
from endian.qemu.project.survey.target import Target
from endian.qemu.project.userbase import user_base_variables
from endian.qemu.project.userbase.assembly import UserBaseParts, assemble
from endian.qemu.project.userbase.store import unpack_wheel
from endian.qemu.settings import Settings
from endian.qemu.text import read_text

_DRIVER = Path(build_hooks.__file__)
# What these ask for at build time is in the toolchain, and asking costs an emulated start.
_KNOWN_BACKENDS = ("setuptools.build_meta", "mesonpy", "scikit_build_core")
_ERROR = re.compile(r"\berror\b( compiling|:)|^ERROR|CMake Error", re.IGNORECASE)
_EXCERPT_LINES = 16


@contextmanager
def workspace(settings: Settings, project: Declared, target: Target) -> Iterator[Path]:
    """An empty folder for one build. It has a fixed name, so a killed build's is cleared."""
    folder = cache.scratch(settings) / "builds" / cache.digest(project.root, target)
    with cache.locked(folder):
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "source").mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def build_needs(project: Declared, target: Target, plan: PackagePlan) -> Needs:
    """The Python packages that building `project` takes, when it will run with `plan`."""
    needs = Needs(omit=set(PROVIDED), fixed=plan.abi)
    needs.required = list(filter(target.applies, project.build_requires))
    script = project.root / "setup.py"
    if not project.declares_build and script.is_file():
        # Such a setup.py takes its tools from the environment that it is run in.
        pattern = r"^\s*(?:from|import)\s+(Cython|cffi|numpy|pybind11)\b"
        needs.required += map(parse, sorted(set(re.findall(pattern, read_text(script), re.M))))
    return needs


class BuildBackend:
    """The PEP 517 backend of `project`, whose copy is in `work`/source."""

    def __init__(self, project: Declared, work: Path, planner: Planner) -> None:
        self._project = project
        self._name = str(project.name)
        self._work = work
        self._planner = planner
        self.may_ask_for_more = not project.backend.startswith(_KNOWN_BACKENDS)

    def requirements(self, tools: PackagePlan, packages: list[str]) -> list[Requirement]:
        """What the backend needs besides the declared build requirements."""
        self._call("requires", tools, packages)
        asked = map(parse, json.loads((self._work / "requires.json").read_bytes()))
        return list(filter(self._planner.target.applies, asked))

    def build(self, tools: PackagePlan, packages: list[str], folder: Path) -> None:
        """Leave the installed project in `folder`/site, and the output in `folder`/build.log."""
        (folder / "build.log").write_bytes(self._call("wheel", tools, packages))
        for wheel in self._work.glob("*.whl"):
            unpack_wheel(wheel, folder / "site")

    def _call(self, hook: str, tools: PackagePlan, packages: list[str]) -> bytes:
        project, settings, target = self._project, self._planner.settings, self._planner.target
        if not Container(ensure_image(settings), settings).backend.has_root:
            raise BuildError(
                self._name,
                "the direct backend cannot run a compiler",
                "`endian doctor` says what the other backends need of this host",
            )
        toolchain = Toolchain.for_project(project, target, tools)
        libraries = [*toolchain.libraries, *tools.debian_packages]
        image = ensure_image(settings, libraries, toolchain.tools, architecture=target.architecture)
        contents = UserBaseParts(packages, aliases=toolchain.aliases())
        variables = toolchain.variables()
        if image.emulated and "python3" in toolchain.tools:
            variables |= self._native_cython(contents, image.host_program("python3"))
        base = assemble(contents, self._planner.store.folder / "tools", image, settings)
        variables |= user_base_variables(base)
        if not (project.root / "PKG-INFO").is_file():
            # The copy has no repository to take a version from.
            variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = project.version or "0"
        arguments = [hook, project.backend, str(self._work), *project.backend_path]
        launch = Launch(
            ["python3", "-P", str(_DRIVER), *arguments],
            cwd=self._work / "source",
            env={name: value for name, value in variables.items() if name not in settings.env},
            path=[base / "bin"],
            binds=[_DRIVER.parent],
        )
        with step(f"building {self._name} for {target.machine}"):
            done = Container(image, settings).capture(launch, input=b"", merge_stderr=True)
        if done.returncode:
            raise self._failure(done.stdout)
        return done.stdout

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
        lines = output.decode(errors="replace").expandtabs().splitlines()
        first = next((n for n, line in enumerate(lines) if _ERROR.search(line)), len(lines))
        start = max(0, min(first - 1, len(lines) - _EXCERPT_LINES))
        excerpt = "".join(f"\n  {printable(line)[:300]}" for line in lines[start:][:_EXCERPT_LINES])
        advice = "If a library's headers are missing, add its -dev package to debian-packages."
        return BuildError(self._name, f"its build failed (the log is {log})", advice + excerpt)
