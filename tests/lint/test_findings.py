from pathlib import Path

from endian.lint.findings import LintFinding, LintReport


def test_suspects_start_with_the_function_called_and_what_it_calls():
    places = [("other", True), ("deep", True), ("helper", False), ("helper", True), ("impl", True)]
    report = LintReport(
        [LintFinding(Path("a.c"), 1, 1, "EC1", "", likely, name) for name, likely in places],
        calls={"impl": {"helper"}, "helper": {"deep", "impl"}},
        exported={"shift": {"impl"}},
    )
    assert [(each.function, each.likely) for each in report.suspects("bits.shift")] == [
        ("impl", True),
        ("helper", True),
        ("deep", True),
        ("helper", False),
        ("other", True),
    ]
