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
from endian.lint.output import as_annotation, as_json, as_sarif
from endian.lint.rules import RULES
from endian.lint.run import lint_paths
from endian.lint.selection import chosen_rules, exclusion
from endian.settings import load_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="files or folders (default: this one)"
    )
    parser.add_argument("--all", action="store_true", help="also show the less likely findings")
    parser.add_argument("--select", metavar="CODES", help="only these rules, such as EP001,EC")
    parser.add_argument("--ignore", metavar="CODES", help="not these rules")
    add_json(parser)
    parser.add_argument("--sarif", type=Path, metavar="FILE", help="also write a SARIF report")


def run(args: argparse.Namespace) -> int:
    paths = args.paths or [Path()]
    start = Path(os.path.commonpath([path.resolve() for path in paths]))
    ignore = args.ignore
    if args.select is not None and ignore is None:
        ignore = ""  # A rule that is asked for by name runs even if the settings ignore it.
    settings = load_settings(start, select=args.select, ignore=ignore)
    rules = chosen_rules(settings)
    report = lint_paths(paths, exclusion(settings))
    chosen = [each for each in report.findings if each.rule in rules]
    shown = [each for each in chosen if each.likely or args.all]
    for path, reason in report.unread.items():
        warn(f"{path} was not read: {reason}")
    if args.json:
        print_json(as_json(shown, report.unread))
    else:
        _print(shown, len(chosen) - len(shown), report)
    if args.sarif:
        args.sarif.write_text(json.dumps(as_sarif(shown, report.unread), indent=2) + "\n")
    if shown:
        return EXIT_FINDING
    return EXIT_HOST if report.lacks_parsers else EXIT_BAD_INPUT if report.unread else EXIT_CLEAN


def _print(shown: list[LintFinding], hidden: int, report: LintReport) -> None:
    for each in shown:
        doubt = "" if each.likely else " (less likely)"
        print_line(f"{each.path}:{each.line}:{each.column}: {each.rule} {each.message}{doubt}")
        if os.environ.get("GITHUB_ACTIONS") == "true":
            print_line(as_annotation(each, Path(os.environ.get("GITHUB_WORKSPACE", ""))))
    if shown:
        print()
        codes = defaultdict(list)
        for code in sorted({each.rule for each in shown}):
            codes[RULES[code].advice].append(code)
        for advice, its in codes.items():
            print(f"{', '.join(its)}: {advice}")
        print("Where host order is meant, say so with the comment `endian: host-order`.")
    summary = f"{count_text(len(shown), 'finding')} in {count_text(report.files, 'file')}"
    summary += f"; --all shows {hidden:,} less likely" if hidden else ""
    summary += f"; {count_text(len(report.unread), 'file')} not read" if report.unread else ""
    print(summary)
