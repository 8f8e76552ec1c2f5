"""A project as its maintainer would have it: a checkout, and a venv in which its tests pass."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from benchmarks.survey.projects import Project
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.installed import installed_in
from endian.qemu.environment.discovery.lists import read_lists
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.discovery.tree import walk
from endian.qemu.environment.pypi.indexes import PythonIndexes
from endian.qemu.environment.userbase.store import Store
from endian.qemu.images import ensure_image
from endian.settings import load_settings


def source_release(name: str, version: str, folder: Path) -> tuple[Path, str]:
    """Unpack a source release under `folder`, and return it with its version.

    An empty `version` means the newest.
    """
    host = HostPackages([])
    store = Store(folder, PythonIndexes(Path.cwd(), host, sys.prefix))
    release = store.index.find(name, version and f"=={version}", host.target)
    if not release or not release.source:
        raise RuntimeError(f"the index has no source release of {name} {version}")
    return store.source(release.source), str(release.version)


def check_out(project: Project, folder: Path) -> str:
    """Unpack its source release as `checkout` in `folder`. Returns the version."""
    source, version = source_release(project.name, project.version, folder / "downloads")
    shutil.copytree(source, folder / "checkout")
    shutil.rmtree(folder / "downloads")
    return version


def install_with_tool(project: Project, version: str, folder: Path) -> None:
    """Turn the source release into a tagged git checkout, and install it as its contributors do."""
    root, venv, uv = folder / "checkout", folder / "venv", find_uv_bin()
    names = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "HATCH_ENV_TYPE_VIRTUAL_PATH")
    variables = {**os.environ, **dict.fromkeys(names, str(venv))}

    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=root, env=variables, check=True, stdout=sys.stderr)

    (root / "PKG-INFO").unlink()
    for command in ("init -q", "add .", "commit -qm release", f"tag {version}"):
        run("git", "-c", "user.name=survey", "-c", "user.email=survey@localhost", *command.split())
    tool, *arguments = project.tool.split()
    needs = ["pytest", *project.needs.split()]
    if tool == "micromamba":
        run(tool, *arguments, "--quiet", "--prefix", venv)
        needs += ["--editable", "."]
    else:
        if tool != "hatch":
            run(uv, "venv", "-q", "--python", sys.executable, venv)
        run(*([uv] if tool == "uv" else [uv, "tool", "run", "-q", tool]), *arguments)
    run(uv, "pip", "install", "-q", "--python", venv / "bin/python", *needs)


def set_up(project: Project, folder: Path) -> tuple[str, set[str]]:
    """Fill `folder` with `checkout` and `venv`. Returns the version, and its compiled modules.

    The host's build is the project's own wheel, which spares it compilers and libraries.
    """
    version, root = check_out(project, folder), folder / "checkout"
    if project.tool:
        install_with_tool(project, version, folder)
        return version, set()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "-q", "install"]
    own = f"{project.name}=={version}"
    target = Target.of(ensure_image(load_settings(folder)))
    lists = read_lists(read_project(root), walk(root), target, None)
    listed = [r for each in lists if each.chosen and project.lists for r in each.requirements]
    listed = [str(r) for r in listed if not r.url and r.name != project.name]
    needs = ["pytest", *project.needs.format(version=version).split()]
    subprocess.run([*pip, "--prefer-binary", "--no-compile", own, *needs, *listed], check=True)

    package = installed_in(folder.glob("venv/lib/*/site-packages"))[project.name]
    # As an in-place build would: where tests import the checkout, it must be whole.
    homes = {
        home
        for home in (root, root / "src", root / "lib")
        for top in package.modules
        if (home / top).is_dir()
    }
    # Not headers, though: those of the libraries in a wheel would hide the system's.
    for name in (n for n in package.files if ".dist-info/" not in n and not n.endswith(".h")):
        for copy in (home / name for home in homes):
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(package.site / name, copy)
    return version, package.extensions
