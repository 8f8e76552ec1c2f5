"""One test's traces side by side: which steps the CPUs share, and which values differ."""

import re
from typing import NamedTuple

from endian.qemu.plugin.tracing.operations import HOST_ORDER, SOMETIMES
from endian.qemu.plugin.tracing.steps import Leaf, TracedStep

FLAGS = {"True", "False", "'little'", "'big'", "'<'", "'>'", "'='", "0", "1"}


def converts(step: TracedStep, operations: frozenset[str] = HOST_ORDER | SOMETIMES) -> bool:
    """Whether a statement's words show an operation that can depend on byte order."""
    words = set(re.findall(r"(\w+)\(", step.text)) | set(re.findall(r"\.(data)\b", step.text))
    return not words.isdisjoint(operations)


class Difference(NamedTuple):
    name: str
    little: Leaf | None
    big: Leaf | None

    @property
    def values(self) -> tuple[Leaf | None, Leaf | None]:
        return self.little, self.big

    @property
    def is_flag(self) -> bool:
        """Whether these values are too plain to be told from others like them."""
        return all(leaf and leaf.text in FLAGS for leaf in self.values)

    def keeps(self, kind: str) -> bool:
        """Whether these are the same "bytes" in another order, or "float"s but for rounding."""
        little, big = self.little, self.big
        return bool(little and big and big.kind == kind and little.rough == big.rough != "")


class TraceComparison:
    """Compares traces. What differs between the twin's two, `little` and `control`, is noise."""

    def __init__(
        self, big: list[TracedStep], little: list[TracedStep], control: list[TracedStep]
    ) -> None:
        self.big, self.little, self.control = (
            {step.key: step for step in steps} for steps in (big, little, control)
        )
        # Both runs' steps in one order: a step of the twin's alone follows the last one shared.
        after: dict[str | None, list[TracedStep]] = {}
        shared = None
        for key, step in self.little.items():
            if key in self.big:
                shared = key
            elif key in self.control:
                after.setdefault(shared, []).append(step)
        self.steps = after.get(None, [])
        for key, step in self.big.items():
            self.steps += [step, *after.get(key, ())]
        # For each step, what it gave that differs.
        self.results = [self.differences(step, "outputs") for step in self.steps]
        self._children: dict[str | None, list[int]] = {}
        for at, step in enumerate(self.steps):
            if self.results[at]:
                self._children.setdefault(step.parent, []).append(at)

    def is_shared(self, at: int) -> bool:
        key = self.steps[at].key
        return key in self.big and key in self.little

    def inputs(self, at: int) -> list[Difference]:
        return self.differences(self.steps[at], "inputs")

    def children(self, at: int) -> list[int]:
        """The steps with a difference, in the calls that this one made."""
        return [each for each in self._children.get(self.steps[at].key, ()) if each < at]

    def differences(self, step: TracedStep, side: str) -> list[Difference]:
        """List the "inputs" or "outputs" of a step that differ, with mere rounding last."""
        big, little, control = (
            getattr(run.get(step.key), side, {}) for run in (self.big, self.little, self.control)
        )
        found = [
            Difference(name, little.get(name), big.get(name))
            for name, leaf in (little | big).items()
            if big.get(name) != little.get(name) == control.get(name) and leaf.kind != "order"
        ]
        return sorted(found, key=lambda each: each.keeps("float"))

    def maker(self, value: Difference, before: int | None = None) -> int | None:
        """The last step that gave this value: on both CPUs, or else on the one that ran it."""
        call = None if before is None else self.steps[before].call
        for at in reversed(range(len(self.steps) if before is None else before)):
            for each in self.results[at]:
                named = each.name == value.name and self.steps[at].call == call
                if all(value.values) and all(each.values):
                    same = each.values == value.values
                else:
                    same = any(a and a == b for a, b in zip(each.values, value.values, strict=True))
                if same and (named or (all(value.values) and not value.is_flag)):
                    return at
        return None

    def last_change(self, value: Difference, before: int) -> int | None:
        """The last traced step that left a buffer different, which untraced rounds then changed."""
        if value.big and value.big.kind in ("bytes", "array"):
            for at in reversed(range(before)):
                same_call = self.steps[at].call == self.steps[before].call
                if same_call and any(each.name == value.name for each in self.results[at]):
                    return at
        return None

    def foreign_array(self, at: int) -> tuple[str, TracedStep] | None:
        """An array that this step got, not native on s390x alone, and the step that made it."""
        step = self.steps[at]
        got = [(step, "inputs"), *((s, "outputs") for s in self.steps[:at] if s.parent == step.key)]
        for holder, side in got:
            in_twin = getattr(self.little.get(holder.key, holder), side)
            for name, leaf in getattr(holder, side).items():
                if leaf.kind == "order" and name not in in_twin:
                    return leaf.text, self._first_giver(leaf, at) or step
        return None

    def source_of(self, data: Leaf, reader: int) -> TracedStep | None:
        """The step that first had these bytes, or the caller that spelt them out or made them."""
        if giver := self._first_giver(data, reader):
            return giver
        step: TracedStep | None = self.steps[reader]
        while step and (step := self.big.get(step.parent or "")):
            if data.text.removesuffix("...").rstrip("'\"") in step.text:
                return step
        # No variable holds the bytes in a call such as `read(n.to_bytes(4))`.
        caller = self.big.get(self.steps[reader].parent or "")
        is_maker = caller and converts(caller) and data not in caller.inputs.values()
        return caller if is_maker else None

    def _first_giver(self, leaf: Leaf, before: int) -> TracedStep | None:
        """The last step that gave this, and had it neither as an input nor from a call."""
        givers = [each for each in self.steps[:before] if leaf in each.outputs.values()]
        callers = {each.parent for each in givers}
        makers = (s for s in givers[::-1] if leaf not in s.inputs.values() and s.key not in callers)
        return next(makers, None)
