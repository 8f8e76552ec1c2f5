"""Adds the s390x run to a JUnit file, which may already hold the native run."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from endian.qemu import cache
from endian.qemu.engine.reports import TAG, Reports, crash_of, skip_reason
from endian.qemu.engine.results import Results
from endian.qemu.plugin.protocol import PlainReport

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TOTALS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def add(
    path: Path, results: Results, problem: str | None, options: Mapping[str, Any], *, fresh: bool
) -> None:
    """Add the s390x results. A `problem` of the whole run becomes an error, so that it shows."""
    root = Element("testsuites")
    if not fresh:
        with suppress(FileNotFoundError, ElementTree.ParseError):
            root = ElementTree.parse(path).getroot()
    suite = next(root.iter("testsuite"), None)
    if suite is None:
        suite = SubElement(root, "testsuite", name="endian")
    tests = dict(results.s390x_tests)
    if problem:
        crash = ("session", 0, problem)
        tests["session"] = [PlainReport("session", "collect", "failed", text=problem, crash=crash)]
    cases = [_case(name, test, results, options) for name, test in tests.items()]
    suite.extend(cases)
    added = Counter(_TOTALS[each.tag] for case in cases for each in case if each.tag in _TOTALS)
    added["tests"] = len(cases)
    for total in ("tests", *_TOTALS.values()):
        suite.set(total, str(int(suite.get(total, 0)) + added[total]))
    seconds = results.s390x.seconds if results.s390x else 0
    suite.set("time", f"{float(suite.get('time', 0)) + seconds:.3f}")
    for element in (each for case in cases for each in case.iter()):
        element.attrib = {key: _legal(value) for key, value in element.items()}
        element.text = element.text and _legal(element.text)
    path.parent.mkdir(parents=True, exist_ok=True)
    cache.write_file(path, ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _case(name: str, test: Reports, results: Results, options: Mapping[str, Any]) -> Element:
    address, bracket, parameters = (test[0].nodeid + TAG).partition("[")
    file, *inner = address.split("::")
    *classes, title = [file.replace("/", ".").removesuffix(".py"), *inner]
    classname = ".".join(filter(None, [options.get("junitprefix"), *classes]))
    seconds = f"{sum(report.duration for report in test):.3f}"
    case = Element("testcase", classname=classname, name=title + bracket + parameters, time=seconds)
    verdict, line = results.verdicts.get(name), results.faulty_lines.get(name)
    properties = [*test[-1].properties]
    if verdict:
        properties.append(("endian_verdict", verdict.value))
    if line:
        properties.append(("endian_trace", line.words[0]))
    if properties:
        SubElement(case, "properties").extend(
            Element("property", name=key, value=value) for key, value in properties
        )
    for report in test:
        if report.outcome == "failed":
            message, text = crash_of(report).message, report.text or ""
            if verdict:
                message = f"{verdict.value}: {message}"
                text = "\n  ".join(
                    [f"{text}\n\nendian: {verdict.value}", *(line.words if line else ())]
                )
            kind = "failure" if report.when == "call" else "error"
            SubElement(case, kind, message=message).text = text
        elif report.outcome == "skipped":
            kind = "pytest.skip" if report.wasxfail is None else "pytest.xfail"
            SubElement(case, "skipped", type=kind, message=skip_reason(report) or "")
    if options.get("junit_logging", "no") != "no" and test[-1].sections:
        parts = (f"--- {title} ---\n{text}" for title, text in test[-1].sections)
        SubElement(case, "system-out").text = "\n".join(parts)
    return case


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: f"#x{ord(found[0]):02X}", text)
