"""An image as an OCI archive, which Docker and Podman load.

The layer is written from the tree of the root, never from a root on disk, so this works on file
systems with no symbolic links, or that ignore letter case. The same packages give the same bytes.
"""

import gzip
import hashlib
import io
import json
import os
import posixpath
import re
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from endian import __version__, progress
from endian.core.errors import HostError, MalformedError
from endian.qemu import cache
from endian.qemu.images.build import with_packages
from endian.qemu.images.gather import gather
from endian.qemu.images.lookup import in_one_state
from endian.qemu.images.recipe import resolve
from endian.qemu.images.request import ImageRequest
from endian.qemu.images.tree import Tree
from endian.settings import Settings

_MEDIA = "application/vnd.oci.image"
# From the reference grammar of the OCI distribution specification.
_COMPONENT = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_LABEL = r"[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:(?P<registry>localhost|{_LABEL}(?:\.{_LABEL})+|{_LABEL}(?:\.{_LABEL})*:\d+)/)?"
    rf"(?P<path>{_COMPONENT}(?:/{_COMPONENT})*):(?P<tag>\w[\w.-]{{0,127}})",
    re.ASCII,
)


def export_image(
    settings: Settings, request: ImageRequest, output: Path, tag: str, added: Mapping[str, bytes]
) -> None:
    """Write the archive. `tag` is the name that the image gets when loaded, such as `endian:forky`.

    `added` holds further files by their paths in the root; those in usr/bin are programs.
    """
    if not (reference := _REFERENCE.fullmatch(tag)):
        raise MalformedError(f"{tag!r} is not an image name; write NAME:TAG, NAME in lower case")

    def work() -> None:
        recipe = replace(resolve(settings, request), emulator=None)
        with tempfile.TemporaryDirectory(dir=cache.store(settings), prefix=".export-") as folder:
            tree = gather(settings, recipe, Path(folder))
            tree.files |= added
            tree.programs |= {path for path in added if path.startswith("usr/bin/")}
            tree.folders |= {"dev", "proc", "root", "sys"}
            with progress.step(f"writing {output}"), Path(folder, "layer").open("w+b") as layer:
                _write_layer(tree.layout(), layer)
                try:
                    _write_archive(file, layer, request.architecture, reference)
                except OSError as error:  # Otherwise a full disk would be blamed on the cache.
                    raise HostError(f"cannot write {output}: {error.strerror}") from None

    # The output is opened first, so that a bad path is reported before the build.
    with cache.replacing(output) as file:
        in_one_state(settings, lambda: with_packages(settings, work))


def _write_layer(layout: Tree, file: IO[bytes]) -> None:
    with (
        gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w|") as archive,
    ):
        for path in sorted(layout.folders):
            mode = 0o1777 if posixpath.basename(path) == "tmp" else 0o755
            archive.addfile(_member(path, type=tarfile.DIRTYPE, mode=mode))
        for path, source in sorted(layout.files.items()):
            content = source if isinstance(source, bytes) else Path(source).read_bytes()
            # Bytecode is valid only while its source keeps its time.
            mtime = 0
            if isinstance(source, str) and not path.endswith(".pyc"):
                mtime = int(Path(source).stat().st_mtime)
            mode = 0o755 if path in layout.programs else 0o644
            member = _member(path, size=len(content), mode=mode, mtime=mtime)
            archive.addfile(member, io.BytesIO(content))
        for path, target in sorted(layout.links.items()):
            archive.addfile(_member(path, type=tarfile.SYMTYPE, linkname=target, mode=0o777))


def _write_archive(
    file: IO[bytes], layer: IO[bytes], architecture: str, name: re.Match[str]
) -> None:
    """Write the OCI image layout, and the manifest.json that Docker's classic image store needs."""
    platform = {"architecture": architecture, "os": "linux"}
    layer.seek(0)
    with gzip.GzipFile(mode="rb", fileobj=layer) as unpacked:
        unpacked_digest = f"sha256:{hashlib.file_digest(unpacked, 'sha256').hexdigest()}"
    with tarfile.open(fileobj=file, mode="w|") as archive:

        def add(path: str, content: IO[bytes]) -> int:
            size = content.seek(0, os.SEEK_END)
            content.seek(0)
            archive.addfile(_member(path, size=size), content)
            return size

        def add_blob(kind: str, content: IO[bytes]) -> dict[str, Any]:
            content.seek(0)
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
            size = add(f"blobs/sha256/{sha256}", content)
            return {"mediaType": f"{_MEDIA}.{kind}", "digest": f"sha256:{sha256}", "size": size}

        for folder in ("blobs", "blobs/sha256"):
            archive.addfile(_member(folder, type=tarfile.DIRTYPE, mode=0o755))
        run = {
            "Env": ["PATH=/usr/local/bin:/usr/bin:/usr/sbin", "LANG=C.UTF-8"],
            "Cmd": ["/bin/bash"],
            "Labels": {"org.opencontainers.image.version": __version__},
        }
        rootfs = {"type": "layers", "diff_ids": [unpacked_digest]}
        config = add_blob("config.v1+json", _json({**platform, "config": run, "rootfs": rootfs}))
        layers = [add_blob("layer.v1.tar+gzip", layer)]
        heading = {"schemaVersion": 2, "mediaType": f"{_MEDIA}.manifest.v1+json"}
        parts = {"config": config, "layers": layers}
        manifest = add_blob("manifest.v1+json", _json(heading | parts))
        listed = {**manifest, "platform": platform, "annotations": _annotations(name)}
        add("index.json", _json({"schemaVersion": 2, "manifests": [listed]}))
        add("oci-layout", _json({"imageLayoutVersion": "1.0.0"}))
        paths = [f"blobs/{blob['digest'].replace(':', '/')}" for blob in (config, *layers)]
        classic = {"Config": paths[0], "RepoTags": [name[0]], "Layers": paths[1:]}
        add("manifest.json", _json([classic]))


def _annotations(name: re.Match[str]) -> dict[str, str]:
    """Name the image as Docker does: by its tag for OCI's tools, and in full for containerd."""
    path = name["path"] if name["registry"] or "/" in name["path"] else f"library/{name['path']}"
    # A layout's names allow fewer separators than a registry's tags do.
    tag = re.sub(r"[._-]{2,}", "-", name["tag"]).strip("._-") or "latest"
    return {
        "org.opencontainers.image.ref.name": tag,
        "io.containerd.image.name": f"{name['registry'] or 'docker.io'}/{path}:{name['tag']}",
    }


def _member(name: str, **attributes: object) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    for key, value in attributes.items():
        setattr(member, key, value)
    return member


def _json(document: object) -> io.BytesIO:
    return io.BytesIO(json.dumps(document).encode())
