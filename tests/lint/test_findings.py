from endian.lint.findings import LintReport


def test_distances_start_at_the_function_behind_a_python_name():
    report = LintReport(
        calls={"impl": {"helper"}, "helper": {"deep", "impl"}, "other": {"deep"}},
        exported={"shift": {"impl"}},
    )
    assert report.distances("bits.shift") == {"impl": 0, "helper": 1, "deep": 2}
