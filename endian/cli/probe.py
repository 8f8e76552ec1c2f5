"""`endian probe`: test a KServe v2 server for byte-order faults."""

import argparse
from collections import Counter
from pathlib import Path

from endian.cli._options import add_json, add_limits, limits_from
from endian.cli._report import Page, ReportTable, Row, count_text, print_json, print_line, show
from endian.core.errors import EXIT_CLEAN, MalformedError
from endian.serialization.kserve.tensors import DATATYPES
from endian.serving import Client
from endian.serving.probe.run import ProbeReport, probe_server


def configure(parser: argparse.ArgumentParser) -> None:
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument(
        "url", nargs="?", metavar="URL", help="the server: http://, https://, grpc:// or grpcs://"
    )
    job.add_argument(
        "--write-models",
        type=Path,
        metavar="DIR",
        help="write the model repository that the server must load, and stop",
    )
    parser.add_argument(
        "--datatype",
        action="append",
        default=[],
        type=str.upper,
        choices=DATATYPES,
        metavar="TYPE",
        help="test only this type, such as BF16, and require its model (repeatable)",
    )
    parser.add_argument(
        "-H",
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="send this header with every request (repeatable)",
    )
    parser.add_argument(
        "--timeout", type=float, default=30, metavar="SECONDS", help="of a request (default 30)"
    )
    parser.add_argument("--ca-file", metavar="FILE", help="certificates to trust for TLS")
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    if args.write_models is not None:
        return _write_models(args.write_models, args.json)
    with Client(
        args.url,
        timeout=args.timeout,
        headers=dict(map(_header, args.header)),
        ca_file=args.ca_file,
        limits=limits_from(args),
    ) as client:
        report = probe_server(client, list(dict.fromkeys(args.datatype)))
    return show(report, _page, args)


def _write_models(folder: Path, as_json: bool) -> int:
    from endian.serving.probe.models import write_models  # Probing itself does not need onnx.

    names = write_models(folder)
    if as_json:
        print_json({"repository": str(folder), "models": names})
    else:
        print_line(f"wrote {count_text(len(names), 'model')} to {folder}")
    return EXIT_CLEAN


def _header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon:
        raise MalformedError("a header is written 'NAME: VALUE'")
    return name.strip(), value.strip()


def _page(report: ProbeReport) -> Page:
    results = report.results
    rows = [Row((r.datatype, r.encoding, r.case, r.verdict, r.detail)) for r in results]
    faults = dict.fromkeys(f"the server {r.fault} ({r.encoding})" for r in results if r.fault)
    verdicts = Counter(result.verdict for result in results)
    conclusion = [", ".join(f"{verdicts[each]} {each}" for each in ("ok", "failed", "skipped"))]
    if not (report.ok or verdicts["failed"]):
        conclusion.append(
            f"NOT PROVEN: {count_text(len(report.untested), 'datatype')} were not tested. "
            "Load their models, or choose the types that matter with --datatype."
        )
    table = ReportTable(("datatype", "encoding", "case", "verdict", "detail"), rows)
    return Page(tables=[table], notes=list(faults), conclusion=conclusion)
