"""Unpacking wheels and source releases.

To make a file executable, both libraries set the umask to 0, which all threads share and all
children inherit. unearth also leaves it so. Neither is allowed to.
"""

import tarfile
import warnings
import zipfile
from pathlib import Path
from typing import BinaryIO

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry, RecordEntry
from installer.sources import WheelFile
from installer.utils import Scheme

DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, InstallerError, InvalidRecordEntry)


def install_wheel(wheel: Path, folder: Path) -> None:
    """Install a wheel as a folder of the store. Its scripts keep their `#!python`."""
    with WheelFile.open(wheel) as source, warnings.catch_warnings(action="ignore"):
        places = {
            kind: f"{folder}/{source.data_dir}/{kind}" for kind in ("scripts", "data", "headers")
        }
        places |= dict.fromkeys(("purelib", "platlib"), str(folder))
        destination = _Destination(places, "python", "posix", overwrite_existing=True)
        installer.install(source, destination, {})


def unpack_source(archive: Path, folder: Path) -> None:
    from unearth import preparer
    from unearth.errors import UnpackError

    preparer.set_extracted_file_to_default_mode_plus_executable = _make_executable
    try:
        preparer.unpack_archive(archive, folder)
    except UnpackError as error:
        raise ValueError(error) from None


class _Destination(SchemeDictionaryDestination):
    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        record = super().write_to_fs(scheme, path, stream, is_executable=False)
        if is_executable:
            _make_executable(f"{self.scheme_dict[scheme]}/{path}")
        return record


def _make_executable(path: str) -> None:
    """For all who may read it."""
    mode = Path(path).stat().st_mode
    Path(path).chmod(mode | (mode & 0o444) >> 2)
