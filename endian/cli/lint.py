"""`endian lint`: find byte-order assumptions in source code."""

import argparse
import json
import os
from collections import defaultdict
from pathlib import Path

from endian.cli._options import add_json
from endian.cli._report import count_text, print_json, print_line, warn
from endian.core.errors import EXIT_BAD_INPUT, EXIT_CLEAN, EXIT_FINDING, EXIT_HOST
from endian.lint.findings import LintFinding, LintReport
from endian.lint.output import as_annotation, as_json, as_sarif, repository_root
from endian.lint.rules import RULES
from endian.lint.run import lint_paths
from endian.lint.selection import chosen_rules, exclusion
from endian.settings import load_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="files or folders (default: this one)"
    )
    parser.add_argument("--all", action="store_true", help="also show the less likely findings")
    parser.add_argument("--select", metavar="CODES", help="run only these rules, such as EP001,EC")
    parser.add_argument("--ignore", metavar="CODES", help="leave out these rules")
    add_json(parser)
    parser.add_argument("--sarif", type=Path, metavar="FILE", help="also write a SARIF report")


def run(args: argparse.Namespace) -> int:
    paths = args.paths or [Path()]
    start = Path(os.path.commonpath([path.resolve() for path in paths]))
    ignore = args.ignore
    if args.select is not None and ignore is None:
        ignore = ""  # A rule that is asked for by name runs even if the settings ignore it.
    settings = load_settings(start, select=args.select, ignore=ignore, needs_cache=False)
    rules = chosen_rules(settings)
    report = lint_paths(paths, exclusion(settings))
    chosen = [each for each in report.findings if each.rule in rules]
    shown = [each for each in chosen if each.likely or args.all]
    for path, reason in report.unread.items():
        warn(f"{path} was not read: {reason}")
    root = repository_root(start)
    if args.json:
        print_json(as_json(shown, report))
    else:
        _print(shown, root)
        print(_summary(len(shown), len(chosen) - len(shown), report))
    if args.sarif:
        args.sarif.write_text(json.dumps(as_sarif(shown, report, root), indent=2) + "\n")
    if shown:
        return EXIT_FINDING
    if report.lacks_parsers:
        return EXIT_HOST
    # A commit hook may name only files that the settings exclude, which is no error.
    if not report.files and any(path.is_dir() for path in paths):
        warn("no Python, Cython, C, C++ or Rust file was read")
        return EXIT_BAD_INPUT
    return EXIT_BAD_INPUT if report.unread else EXIT_CLEAN


def _print(shown: list[LintFinding], root: Path) -> None:
    for each in shown:
        doubt = "" if each.likely else " (less likely)"
        print_line(f"{each.path}:{each.line}:{each.column}: {each.rule} {each.message}{doubt}")
        if os.environ.get("GITHUB_ACTIONS") == "true":
            print_line(as_annotation(each, root))
    if shown:
        print()
        codes = defaultdict(list)
        for code in sorted({each.rule for each in shown}):
            codes[RULES[code].advice].append(code)
        for advice, rules in codes.items():
            print(f"{', '.join(rules)}: {advice}")
        print("Where host order is meant, say so with the comment `endian: host-order`.")


def _summary(shown: int, less_likely: int, report: LintReport) -> str:
    parts = [f"{count_text(shown, 'finding')} in {count_text(report.files, 'file')}"]
    if less_likely:
        parts.append(f"--all shows {less_likely:,} less likely")
    if report.unread:
        parts.append(f"{count_text(len(report.unread), 'file')} not read")
    if others := report.other_languages:
        files = count_text(others.total(), "file")
        parts.append(f"{files} in other languages not read ({', '.join(sorted(others))})")
    return "; ".join(parts)
