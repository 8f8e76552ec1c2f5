"""What `endian bf16 audit` prints."""

from collections import Counter
from dataclasses import asdict

from endian.cli._report import count_text, print_json, print_table, shape_text
from endian.models.bf16.findings import Audit, NodeReport, Problem

_VERDICTS = {True: "ok", False: "refused", None: "unknown"}
_PLACES = {True: "nnpa", False: "cpu", None: "unknown"}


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


def as_text(result: Audit) -> None:
    words = _words(result)

    def rows(node: NodeReport) -> list[list[str]]:
        start = [node.name, node.op_type, words[node.allowed]]
        return [[*start, _why(p), p.fix] for p in node.problems] or [[*start, "", ""]]

    if result.nodes:
        header = ["NODE", "OPERATOR", "VERDICT", "WHY", "FIX"]
        print_table(header, (row for node in result.nodes for row in rows(node)))
        print()
    if result.weights:
        print_table(
            ["WEIGHT", "TYPE", "SHAPE", "OVERFLOW", "FLUSH TO ZERO"],
            ([w.name, w.type, shape_text(w.shape), w.overflow, w.flushed] for w in result.weights),
        )
        print()
    counts = Counter(node.allowed for node in result.nodes)
    tally = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    nodes = count_text(len(result.nodes), "node")
    if words is _PLACES:
        weights = count_text(len(result.weights), "weight")
        print(f"{nodes}: {tally or 'none'}. {weights} out of DLFLOAT16's range.")
    elif result.nodes:
        mend = f" Opset {result.lowest_opset} would do." if result.lowest_opset else ""
        print(f"{nodes} with bfloat16: {tally}.{mend}")
    else:
        print("No node touches bfloat16.")


def _words(result: Audit) -> dict[bool | None, str]:
    return _PLACES if result.target.startswith("nnpa") else _VERDICTS


def _why(problem: Problem) -> str:
    path = " > ".join(problem.path)
    return f"{path}: {problem.reason}" if len(problem.path) > 1 else problem.reason
