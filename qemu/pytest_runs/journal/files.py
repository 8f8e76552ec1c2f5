"""The folder that holds one child session's orders and events."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from endian.qemu.pytest_runs.journal.events import KINDS, Event, Orders


class Journal:
    """Events, one JSON array a line. A file, so that they outlive a crash of the writer."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "terminal.log"
        self._orders = folder / "orders.json"
        self._events = folder / "events.jsonl"
        self._offset = 0

    @classmethod
    def create(cls, folder: Path, orders: Orders) -> "Journal":
        journal = cls(folder)
        folder.mkdir(exist_ok=True)
        journal._orders.write_text(json.dumps(orders._asdict()), encoding="ascii")
        journal._events.touch()
        return journal

    def orders(self) -> Orders:
        return Orders(**json.loads(self._orders.read_bytes()))

    def writer(self) -> "Writer":
        return Writer(os.open(self._events, os.O_WRONLY | os.O_APPEND))

    def read(self) -> Iterator[Event]:
        """The events completed since the last call."""
        with self._events.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                kind, *fields = json.loads(line)
                yield KINDS[kind](*fields)


class Writer:
    """Appends events. It keeps its own functions, since tests patch `json` and `os`."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._encode = json.JSONEncoder(default=str).encode
        self._write = os.write

    def send(self, event: Event) -> None:
        line = self._encode([type(event).__name__, *event])
        self._write(self._descriptor, line.encode() + b"\n")

    def close(self) -> None:
        os.close(self._descriptor)
