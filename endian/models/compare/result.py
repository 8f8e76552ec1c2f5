"""What the comparison of one output found."""

from dataclasses import dataclass, field
from typing import Any, Literal

VARIES = "it varies between two runs in the twin"
_MOST_EXAMPLES = 20


@dataclass
class OutputResult:
    """The comparison of one stream or file. `compared` and `ignored` are counts of `unit`."""

    name: str
    unit: str = "value"
    compared: int = 0
    ignored: int = 0
    largest_error: float = 0
    differences: list[str] = field(default_factory=list)
    """A summary, and then lines that show it."""
    ignored_examples: list[str] = field(default_factory=list)
    not_compared: str = ""
    """The reason why this output could not be compared, or else empty."""

    @property
    def verdict(self) -> Literal["different", "not compared", "same"]:
        if self.differences:
            return "different"
        return "not compared" if self.not_compared else "same"

    def ignore(self, count: int, example: str) -> None:
        self.ignored += count
        if count and len(self.ignored_examples) < _MOST_EXAMPLES:
            self.ignored_examples.append(example)

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "verdict": self.verdict} | vars(self)
