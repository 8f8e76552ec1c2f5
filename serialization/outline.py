"""A model's graphs in outline, the same in every format: their inputs, and some of their nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias


@dataclass(slots=True)
class Node:
    op_type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    axis: int = 0
    to: int = 0
    """The type that a Cast in an `.onnx` file gives."""
    subgraphs: list[tuple[str, "Graph"]] = field(default_factory=list)
    """Each with its step in a key."""


@dataclass(slots=True)
class Graph:
    inputs: dict[str, list[int]]
    """Their dimensions, with 0 for any that is not fixed."""
    nodes: Iterator[Node]


Outline: TypeAlias = list[tuple[str | None, Graph]]
"""The main graph and the functions, each with the start of its keys."""
