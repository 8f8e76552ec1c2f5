from textwrap import dedent

from endian.lint.run import lint_paths


def verdicts(path, source):
    """Each finding's rule, with a question mark if only --all shows it."""
    path.write_text(dedent(source), "utf-8")
    report = lint_paths([path])
    assert report.unread == {}
    return " ".join(each.rule + "?" * (not each.likely) for each in report.findings)
