"""The folder through which the host instructs a child pytest, and hears what happened."""

import json
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypedDict

Event = dict[str, Any]


class Orders(TypedDict, total=False):
    """What the host asks of a child session."""

    byte_order: Literal["big", "little"]
    header: list[str]
    # The host shows the reports, so the child sends them and prints nothing.
    replayed: bool
    maxfail: int
    # Run only these node ids.
    only: list[str]
    # Where the native run left its `same_bytes` values.
    values: str


class Journal:
    """Events, one JSON object a line. A file, so that they outlive a crash of the writer."""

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
        journal._orders.write_text(json.dumps(orders), encoding="ascii")
        journal._events.touch()
        return journal

    def orders(self) -> Orders:
        orders: Orders = json.loads(self._orders.read_bytes())
        return orders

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
                yield json.loads(line)


class Writer:
    """Appends events. It keeps its own functions, since tests patch `json` and `os`."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._encode = json.JSONEncoder(default=str).encode
        self._write = os.write

    def send(self, kind: str, **fields: object) -> None:
        self._write(self._descriptor, self._encode({"kind": kind, **fields}).encode() + b"\n")

    def close(self) -> None:
        os.close(self._descriptor)


class Progress:
    """How far a child got, from its events."""

    def __init__(self) -> None:
        self.proven = False
        self.refusal: str | None = None
        self.started = False
        self.finished = False
        self.collected: int | None = None
        self.running: dict[str, Event] = {}

    def follow(self, event: Event) -> None:
        match event["kind"]:
            case "proven":
                self.proven = True
            case "refused":
                self.refusal = event["message"]
            case "started":
                self.started = True
            case "collected":
                self.collected = event["count"]
            case "enter":
                self.running[event["nodeid"]] = event
            case "leave":
                self.running.pop(event["nodeid"], None)
            case "finished":
                self.finished = True

    def crashed(self, code: int) -> bool:
        """Did the interpreter end before pytest did? `os._exit(0)` in a test counts."""
        return code < 0 or (self.started and not self.finished)

    @property
    def whereabouts(self) -> str:
        return f"while running {', '.join(self.running)}" if self.running else "outside any test"

    def unproven(self, code: int) -> str | None:
        """Why this run says nothing about the byte order that was asked for."""
        if self.refusal is None and not self.proven and code == 0:
            return "the guest ended without proving its byte order, so no test ran there"
        return self.refusal


def cause_of_death(code: int) -> str:
    if code >= 0:
        return f"exit code {code}"
    try:
        return signal.Signals(-code).name
    except ValueError:
        return f"signal {-code}"
