"""What an audit reports, and the walk over a model that every target shares."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypeAlias

from endian.core.shapes import Shape
from endian.core.types import ElementType
from endian.models.bf16.steps import Body, Step

Cause: TypeAlias = Literal["schema", "kernel", "operator", "type", "rank", "shape", "unknown"]

LOWER = "run endian bf16 lower"


@dataclass(frozen=True)
class Problem:
    path: tuple[str, ...]
    """The operators from the node down to the one at fault, through function bodies."""
    cause: Cause
    reason: str
    fix: str = ""
    lowest_opset: int | None = None


@dataclass(frozen=True)
class NodeReport:
    name: str
    """Its first output, after the path to its subgraph: `y::then_branch::sum`."""
    op_type: str
    problems: tuple[Problem, ...]

    @property
    def allowed(self) -> bool | None:
        """None where that could not be found out."""
        if any(problem.cause != "unknown" for problem in self.problems):
            return False
        return None if self.problems else True


@dataclass(frozen=True)
class WeightReport:
    name: str
    type: ElementType
    shape: Shape
    overflow: int
    """How many values become NINF, infinities included."""
    flushed: int
    """How many values become zero, and were not."""


@dataclass(frozen=True)
class Audit:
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
        return self.ok

    def verdict(self, node: NodeReport) -> str:
        """The word for `node.allowed` under this audit's target."""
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


Judge: TypeAlias = Callable[[Step], tuple[Problem, ...]]


def step_name(step: Step, prefix: str) -> str:
    return prefix + (next(filter(None, step.node.output), "") or step.node.name)


def named_steps(body: Body, prefix: str = "") -> Iterator[tuple[str, Step]]:
    for step in body.steps:
        name = step_name(step, prefix)
        yield name, step
        for attribute, inner in step.subgraphs:
            yield from named_steps(inner, f"{name}::{attribute}::")


def inside(op_type: str, problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """The problems of a function's body as those of its call. One path stands for each fault."""
    first: dict[str, Problem] = {}
    for problem in problems:
        first.setdefault(problem.reason, problem)
    return tuple(replace(problem, path=(op_type, *problem.path)) for problem in first.values())


def bf16_nodes(main: Body, judge: Judge) -> list[NodeReport]:
    """`judge`'s verdict on each node that touches bfloat16, with local functions opened."""
    calls: dict[Body, tuple[Problem, ...]] = {}

    def problems(step: Step) -> tuple[Problem, ...]:
        if step.callee is None:
            return judge(step)
        if step.callee not in calls:
            inner = (each for each in step.callee.walk() if each.touches)
            calls[step.callee] = inside(step.op_type, (p for s in inner for p in problems(s)))
        return calls[step.callee]

    steps = named_steps(main)
    return [NodeReport(name, step.op_type, problems(step)) for name, step in steps if step.touches]
