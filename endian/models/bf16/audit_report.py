"""What an audit reports, and the walk over a model that every target shares."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypeAlias

from endian.core.shapes import Shape
from endian.core.types import ElementType
from endian.models.bf16.typed_nodes import TypedBody, TypedNode

Cause: TypeAlias = Literal["schema", "kernel", "operator", "type", "rank", "shape", "unknown"]

LOWER = "run endian bf16 lower"


@dataclass(frozen=True)
class Problem:
    """One reason for which an audit's target refuses a node."""

    path: tuple[str, ...]
    """The operators from the node down to the one at fault, through function bodies."""
    cause: Cause
    reason: str
    fix: str = ""
    lowest_opset: int | None = None


@dataclass(frozen=True)
class NodeReport:
    """An audit's result for one node."""

    name: str
    """The node's first output, after the path to its subgraph, as in `y::then_branch::sum`."""
    op_type: str
    problems: tuple[Problem, ...]

    @property
    def allowed(self) -> bool | None:
        """Whether the target takes the node, or None if that could not be found out."""
        if any(problem.cause != "unknown" for problem in self.problems):
            return False
        return None if self.problems else True


@dataclass(frozen=True)
class WeightReport:
    """A weight with values outside the range of the NNPA's DLFLOAT16 format."""

    name: str
    type: ElementType
    shape: Shape
    overflow: int
    """How many values are too large, including infinities."""
    flushed: int
    """How many non-zero values become zero."""


@dataclass(frozen=True)
class Audit:
    """The result of `audit_bf16`."""

    target: str
    opset: int | None
    nodes: list[NodeReport]
    weights: list[WeightReport] = field(default_factory=list)
    load_error: str | None = None
    """Why the installed onnxruntime cannot load the model, although no node was refused."""

    @property
    def ok(self) -> bool:
        is_refused = any(node.allowed is False for node in self.nodes)
        return not (is_refused or self.weights or self.load_error)

    @property
    def is_clean(self) -> bool:
        """The same as `ok`."""
        return self.ok

    def verdict(self, node: NodeReport) -> str:
        """Return the word for `node.allowed` under this audit's target."""
        if node.allowed is None:
            return "unknown"
        yes, no = ("nnpa", "cpu") if self.target.startswith("nnpa") else ("ok", "refused")
        return yes if node.allowed else no

    def as_json(self) -> dict[str, Any]:
        nodes = [
            {"name": node.name, "op_type": node.op_type, "verdict": self.verdict(node)}
            | {"problems": [asdict(problem) for problem in node.problems]}
            for node in self.nodes
        ]
        return {
            "ok": self.ok,
            "target": self.target,
            "opset": self.opset,
            "lowest_opset": self.lowest_opset,
            "nodes": nodes,
            "tensors": [asdict(weight) | {"type": weight.type.name} for weight in self.weights],
            "load_error": self.load_error,
        }

    @property
    def lowest_opset(self) -> int | None:
        """The opset that would fix every problem, if there is one."""
        needs = {
            p.lowest_opset for node in self.nodes for p in node.problems if p.cause != "unknown"
        }
        return max(filter(None, needs)) if needs and None not in needs else None


Judge: TypeAlias = Callable[[TypedNode], tuple[Problem, ...]]


def node_name(typed: TypedNode, prefix: str) -> str:
    return prefix + (next(filter(None, typed.node.output), "") or typed.node.name)


def named_nodes(body: TypedBody, prefix: str = "") -> Iterator[tuple[str, TypedNode]]:
    for typed in body.nodes:
        name = node_name(typed, prefix)
        yield name, typed
        for attribute, inner in typed.subgraphs:
            yield from named_nodes(inner, f"{name}::{attribute}::")


def inside(op_type: str, problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Attribute the problems in a function's body to its call, with one path for each reason."""
    first: dict[str, Problem] = {}
    for problem in problems:
        first.setdefault(problem.reason, problem)
    return tuple(replace(problem, path=(op_type, *problem.path)) for problem in first.values())


def bf16_nodes(main: TypedBody, judge: Judge) -> list[NodeReport]:
    """Apply `judge` to each node that uses bfloat16, and to the nodes of the functions it calls."""
    calls: dict[TypedBody, tuple[Problem, ...]] = {}

    def problems(typed: TypedNode) -> tuple[Problem, ...]:
        if typed.callee is None:
            return judge(typed)
        if typed.callee not in calls:
            inner = (each for each in typed.callee.walk() if each.uses_bf16)
            calls[typed.callee] = inside(typed.op_type, (p for s in inner for p in problems(s)))
        return calls[typed.callee]

    nodes = named_nodes(main)
    return [
        NodeReport(name, typed.op_type, problems(typed)) for name, typed in nodes if typed.uses_bf16
    ]
