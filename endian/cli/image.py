"""`endian image build|list|lock|export|prune|remove`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from endian.cli import _images
from endian.cli._options import add_json
from endian.cli._report import count_text, print_json, print_line, print_table
from endian.core.errors import EXIT_CLEAN, MalformedError
from endian.qemu import cache
from endian.qemu.container.shim import installed_files
from endian.qemu.debian.archive import package_index, refresh_indexes
from endian.qemu.debian.lock import format_lock
from endian.qemu.debian.suites import GUEST, HOSTS, host_architecture, own_architectures
from endian.qemu.guest import default_packages
from endian.qemu.images import Image, in_one_state, manage
from endian.qemu.images.export import export_image
from endian.qemu.images.lookup import find_or_build
from endian.qemu.images.prune import prune
from endian.qemu.images.request import ImageRequest, request_for
from endian.qemu.interpreter import Interpreter, find_python
from endian.settings import LOCK_NAME, Settings


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(function: object, name: str, summary: str) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=function)
        return subparser

    build = action(_build, "build", "build now what `endian run` and pytest would build later")
    _images.add_image(build)
    _images.add_verbose(build)
    build.add_argument("--twin", action="store_true", help="also build for the host's CPU")
    build.add_argument("--refresh", action="store_true", help="move to the current packages")
    add_json(build)

    add_json(action(_list, "list", "list the cached images"))

    lock = action(_lock, "lock", f"write the current packages and their hashes to {LOCK_NAME}")
    _images.add_image(lock)
    lock.add_argument(
        "--host",
        action="append",
        default=[],
        choices=[name for name in HOSTS if name != GUEST],
        help="also lock for hosts with this CPU; may be repeated",
    )

    export = action(_export, "export", "write an OCI archive for Docker or Podman")
    _images.add_image(export)
    export.add_argument("-o", "--output", type=Path, metavar="FILE", help="default endian-NAME.tar")
    export.add_argument("--tag", help="the loaded image's name (default localhost/endian:NAME)")

    pruning = action(_prune, "prune", "delete from the cache what no run has used lately")
    pruning.add_argument(
        "--days",
        type=float,
        default=30,
        metavar="N",
        help="keep what was used in the last N days (default 30)",
    )

    remove = action(_remove, "remove", "remove cached images")
    which = remove.add_mutually_exclusive_group(required=True)
    which.add_argument("names", nargs="*", default=[], metavar="NAME", help="a suite, or an id")
    which.add_argument("--all", action="store_true", help="empty the cache")


def run(args: argparse.Namespace) -> int:
    args.action(args, _images.settings_from(args))
    return EXIT_CLEAN


def _build(args: argparse.Namespace, settings: Settings) -> None:
    host_architecture()  # On another system, fail before any download.
    if args.refresh and settings.lock:
        raise MalformedError(f"{settings.lock} fixes the packages; `endian image lock` moves it on")
    if args.refresh:
        refresh_indexes(settings)
    images = in_one_state(settings, lambda: _built(args, settings))
    _show(list({image.id: image for image in images}.values()), as_json=args.json)


def _built(args: argparse.Namespace, settings: Settings) -> list[Image]:
    # Debian may have dropped one of the default packages, which the project need not use.
    offered = package_index(settings)
    request = request_for(
        settings, [name for name in default_packages(settings) if name in offered]
    )
    images, root = [], _images.project_root(args)
    twins = (False, True) if args.twin else (False,)
    for twin in twins:
        images.append(find_or_build(settings, request.twin() if twin else request))
        if root:
            images.append(_images.project_environment(settings, root, args, twin=twin).image)
    return images


def _list(args: argparse.Namespace, settings: Settings) -> None:
    images = manage.list_images(settings)
    if images or args.json:
        _show(images, as_json=args.json)
    if not args.json:
        size = _cache_size(settings)
        print_line(f"{count_text(len(images), 'image')}; {settings.cache_dir} holds {size}")


def _lock(args: argparse.Namespace, settings: Settings) -> None:
    path = settings.lock or (settings.project_dir or Path.cwd()) / LOCK_NAME
    settings = replace(settings, lock=None)
    hosts = sorted({*own_architectures(), *args.host, *manage.locked_hosts(path)}) or ["amd64"]
    with cache.replacing(path) as file:
        refresh_indexes(settings, hosts)
        needed = request_for(settings, *_project_needs(args, settings), host=hosts[0])
        lock = manage.make_lock(settings, needed, hosts)
        file.write(format_lock(lock))
    counts = ", ".join(f"{len(found)} for {name}" for name, found in sorted(lock.packages.items()))
    print_line(f"{path}: packages of Debian {lock.suite}, {counts}")


def _export(args: argparse.Namespace, settings: Settings) -> None:
    output = args.output or Path(f"endian-{settings.image}.tar")
    tag = args.tag or "localhost/endian"
    if ":" not in tag.rpartition("/")[2]:
        tag += f":{settings.image}"
    packages = {*default_packages(settings), *settings.debian_packages}
    packages.update(_project_needs(args, settings)[0])
    host = host_architecture() if sys.platform == "linux" else ""
    request = ImageRequest(GUEST, host, tuple(sorted(packages)), python=settings.python)
    export_image(settings, request, output, tag, installed_files())
    print_line(f"{output}: {tag} for linux/{GUEST}, {_mb(output.stat().st_size)}")


def _prune(args: argparse.Namespace, settings: Settings) -> None:
    if not args.days >= 0:
        raise MalformedError(f"--days must be 0 or more, not {args.days:g}")
    prune(settings, args.days)
    print_line(f"{settings.cache_dir} now holds {_cache_size(settings)}")


def _remove(args: argparse.Namespace, settings: Settings) -> None:
    if args.all:
        manage.empty_cache(settings)
        print_line(f"emptied {settings.cache_dir}")
        return
    for image in manage.remove_images(settings, args.names):
        print_line(f"removed {image.id} ({image.suite}, {image.architecture})")


def _project_needs(args: argparse.Namespace, settings: Settings) -> tuple[list[str], list[str]]:
    if sys.platform != "linux" or args.bare:
        return [], []
    from endian.qemu.environment.build_tools import BuildTools, tools_of_project
    from endian.qemu.runners.choice import choose_runner

    runner, root = choose_runner(Path.cwd(), settings.runner)
    if runner != "pytest":
        return BuildTools(settings, root, tools_of_project(root)).packages()
    if not _images.project_root(args):
        return [], []
    from endian.qemu.environment.provision import debian_needs

    packages, host_packages = debian_needs(settings, Interpreter.of(find_python(args.python)))
    return list(packages), list(host_packages)


def _show(images: list[Image], *, as_json: bool) -> None:
    if as_json:
        keys = ("id", "suite", "architecture", "python_version", "packages", "host_packages")
        described = [{key: getattr(i, key) for key in keys} | {"root": str(i.root)} for i in images]
        print_json({"images": described})
        return
    rows = (
        (
            image.id,
            image.suite,
            image.architecture,
            image.python_version,
            len(image.packages) + len(image.host_packages),
            " ".join(n.removeprefix("python3-") for n in image.requested + image.requested_host),
        )
        for image in images
    )
    print_table(("ID", "IMAGE", "CPU", "PYTHON", "PACKAGES", "ASKED FOR"), rows)


def _cache_size(settings: Settings) -> str:
    return _mb(manage.disk_use(cache.store(settings), cache.scratch(settings)))


def _mb(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
