"""A suite's signed `InRelease` file: the root of trust for every other download."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

from endian.core.errors import HostError, MalformedError, needs_extra
from endian.qemu.debian.control import parse_stanza

# Debian's archive signing keys; keys.asc holds their public halves, from debian-archive-keyring.
PINNED_KEYS = {
    "b8b80b5b623eab6ad8775c45b7c5d7d6350947f8": "Debian 12",
    "04b54c3cdca79751b16bc6b5225629df75b188bd": "Debian 13",
}


@dataclass(frozen=True)
class SuiteRelease:
    names: tuple[str, ...]
    date: datetime | None
    valid_until: datetime | None
    by_hash: bool
    files: dict[str, tuple[str, int]]  # Each path's SHA-256 and size.


def verified_text(signed: bytes, keyring: Path | None) -> bytes:
    """Return the text that a trusted key signed. `keyring` replaces the pinned keys."""
    with needs_extra("qemu"):
        import pysequoia

    source = keyring or Path(__file__).with_name("keys.asc")
    try:
        certificates = pysequoia.Cert.split_bytes(source.read_bytes())
    except (OSError, RuntimeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it holds no OpenPGP keys"
        raise MalformedError(f"cannot read the keyring {source}: {reason}") from None
    trusted = [cert for cert in certificates if keyring or cert.fingerprint in PINNED_KEYS]
    with suppress(RuntimeError):
        result = pysequoia.verify(signed, lambda key_ids: trusted)
        if result.valid_sigs and result.bytes:
            return result.bytes
    keys = f"a key in {keyring}" if keyring else "Debian's archive keys"
    raise HostError(
        f"refused, as it has no good signature from {keys}; try another mirror, "
        "check this machine's clock, or name your own archive's keys in ENDIAN_KEYRING"
    )


def parse_release(content: bytes) -> SuiteRelease:
    fields = parse_stanza(content.decode(errors="replace"))
    listed = re.findall(r"([0-9a-f]{64}) +(\d+) +(\S+)", fields.get("sha256", ""))
    return SuiteRelease(
        names=tuple(fields[key] for key in ("codename", "suite") if key in fields),
        date=_date(fields.get("date", "")),
        valid_until=_date(fields.get("valid-until", "")),
        by_hash=fields.get("acquire-by-hash") == "yes",
        files={path: (sha256, int(size)) for sha256, size, path in listed},
    )


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except ValueError:
        return None
    return date.replace(tzinfo=date.tzinfo or UTC)
