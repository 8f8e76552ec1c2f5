"""What `endian bf16 audit` prints."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

from endian.cli._report import (
    RowChoice,
    count_text,
    print_first,
    print_groups,
    print_how_to_list,
    print_json,
    print_next,
    print_table,
    shape_text,
)
from endian.models.bf16.findings import LOWER, Audit, NodeReport, Problem, WeightReport

_VERDICTS = {True: "ok", False: "refused", None: "unknown"}
_PLACES = {True: "nnpa", False: "cpu", None: "unknown"}
_WORST_FIRST = (False, None, True)
_NODES = ("NODE", "OPERATOR", "VERDICT", "WHY", "FIX")
_WEIGHTS = ("WEIGHT", "TYPE", "SHAPE", "OVERFLOW", "FLUSH TO ZERO")


def as_json(result: Audit) -> None:
    words = _words(result)
    report = {
        "target": result.target,
        "opset": result.opset,
        "lowest_opset": result.lowest_opset,
        "nodes": [
            {
                "name": node.name,
                "op_type": node.op_type,
                "verdict": words[node.allowed],
                "problems": [vars(problem) for problem in node.problems],
            }
            for node in result.nodes
        ],
        "tensors": [asdict(weight) | {"type": weight.type.name} for weight in result.weights],
    }
    print_json(report)


def as_text(result: Audit, path: Path, listing: RowChoice) -> None:
    words = _words(result)

    def rows(node: NodeReport) -> list[list[str]]:
        start = [node.name, node.op_type, words[node.allowed]]
        return [[*start, _why(p), p.fix] for p in node.problems] or [[*start, "", ""]]

    everything: list[NodeReport | WeightReport] = [*result.nodes, *result.weights]
    if listing.is_too_long(everything):
        print(_conclusion(result))
        if worst_first := sorted(result.nodes, key=lambda node: _WORST_FIRST.index(node.allowed)):
            print()
            # One row a node, so that the groups' counts add up.
            print_groups([*map(str.lower, _NODES[1:])], (rows(n)[0] for n in worst_first), "node")
        if weights := sorted(result.weights, key=lambda w: (-w.overflow, -w.flushed)):
            print()
            print_first([*map(str.lower, _WEIGHTS)], [*map(_weight_row, weights)])
        print()
        if any(LOWER in problem.fix for node in result.nodes for problem in node.problems):
            lowered = path.with_stem(f"{path.stem}.lowered")
            # The Casts that round would run on the CPU, between every two of the NNPA's nodes.
            options = ["--no-rounding"] if words is _PLACES else []
            print_next("To lower it", "bf16", "lower", path, "-o", lowered, *options)
        print_how_to_list("node")
        return
    chosen = listing.chosen(everything, lambda each: each.name)
    if nodes := [row for each in chosen if isinstance(each, NodeReport) for row in rows(each)]:
        print_table(_NODES, nodes)
        print()
    if weights := [each for each in chosen if isinstance(each, WeightReport)]:
        print_table(_WEIGHTS, map(_weight_row, weights))
        print()
    print(_conclusion(result))


def _weight_row(weight: WeightReport) -> list[object]:
    return [weight.name, weight.type, shape_text(weight.shape), weight.overflow, weight.flushed]


def _conclusion(result: Audit) -> str:
    words, counts = _words(result), Counter(node.allowed for node in result.nodes)
    tally = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    nodes = count_text(len(result.nodes), "node")
    if words is _PLACES:
        weights = count_text(len(result.weights), "weight")
        return f"{nodes}: {tally or 'none'}. {weights} out of DLFLOAT16's range."
    if not result.nodes:
        return "No node touches bfloat16."
    mend = f" Opset {result.lowest_opset} would do." if result.lowest_opset else ""
    return f"{nodes} with bfloat16: {tally}.{mend}"


def _words(result: Audit) -> dict[bool | None, str]:
    return _PLACES if result.target.startswith("nnpa") else _VERDICTS


def _why(problem: Problem) -> str:
    path = " > ".join(problem.path)
    return f"{path}: {problem.reason}" if len(problem.path) > 1 else problem.reason
