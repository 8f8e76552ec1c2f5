"""Send every case to a server, in each encoding that its protocol has."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from endian.core.codec import to_bytes
from endian.core.errors import MalformedError, UnsupportedError
from endian.core.types import Array, ElementType
from endian.serialization.kserve.messages import brief
from endian.serialization.kserve.tensors import DATATYPES, RAW_ONLY, datatype_of
from endian.serving.client import Client
from endian.serving.client.transport import ServerError, parse_url
from endian.serving.probe.cases import (
    EITHER_ORDER_LENGTH,
    OUTPUT,
    Case,
    case_of,
    cases_for,
    model_name,
)
from endian.serving.probe.diagnosis import diagnose

_DENIED = (401, 403, "UNAUTHENTICATED", "PERMISSION_DENIED")
_REMEDY = "`endian probe --write-models DIR` writes the repository to load"
_BAD_ANSWER = (MalformedError, UnsupportedError)


@dataclass(frozen=True)
class CaseResult:
    """The result of one case of the probe, in one encoding."""

    datatype: str
    encoding: str
    case: str
    verdict: Literal["ok", "failed", "skipped"]
    detail: str = ""
    """The first wrong value, the server's error, or why the case was skipped."""
    fault: str | None = None
    """What the server seems to do, worded to follow "the server"."""


@dataclass(frozen=True)
class ProbeReport:
    """The result of `probe_server`."""

    url: str
    results: list[CaseResult]

    @property
    def untested(self) -> list[str]:
        """The datatypes of which every case was skipped."""
        tested = {each.datatype for each in self.results if each.verdict != "skipped"}
        return list(dict.fromkeys(r.datatype for r in self.results if r.datatype not in tested))

    @property
    def ok(self) -> bool:
        """Whether no case failed, and most of the datatypes were tested."""
        is_enough = 2 * len(self.untested) < len({each.datatype for each in self.results})
        return is_enough and all(each.verdict != "failed" for each in self.results)

    def as_json(self) -> dict[str, Any]:
        return {"url": self.url, "ok": self.ok, "results": list(map(asdict, self.results))}


def probe_server(client: Client, datatypes: Sequence[str] = ()) -> ProbeReport:
    """Test `datatypes`, which must all be served; by default, each one that is."""
    if unknown := [each for each in datatypes if each not in DATATYPES]:
        raise MalformedError(f"the datatype {unknown[0]!r} is none of {', '.join(DATATYPES)}")
    served = [each for each in datatypes or DATATYPES if client.is_ready(model_name(each))]
    if missing := [model_name(each) for each in datatypes if each not in served]:
        raise MalformedError(f"{client.url} does not serve {', '.join(missing)}; {_REMEDY}")
    if not served:
        raise MalformedError(f"{client.url} serves none of the probe's models; {_REMEDY}")
    grpc = parse_url(client.url).grpc
    encodings = {"raw": True, "typed": False} if grpc else {"binary": True, "json": False}
    may_lack_binary = not grpc and not _declares_binary(client)
    results = []
    for datatype in datatypes or DATATYPES:
        if datatype not in served:
            detail = f"{model_name(datatype)} is not served"
            results.append(CaseResult(datatype, "", "", "skipped", detail))
            continue
        for encoding, binary in encodings.items():
            if binary or datatype not in RAW_ONLY:
                is_optional = binary and may_lack_binary
                results += _run_cases(client, datatype, encoding, binary, is_optional)
    if all(result.verdict == "skipped" for result in results):
        raise UnsupportedError(f"nothing was tested: {results[0].detail}")
    return ProbeReport(client.url, results)


def _declares_binary(client: Client) -> bool:
    try:
        return "binary_tensor_data" in str(client.server_metadata().get("extensions"))
    except (ServerError, *_BAD_ANSWER):
        return False


def _run_cases(
    client: Client, datatype: str, encoding: str, binary: bool, optional: bool
) -> Iterator[CaseResult]:
    cases = cases_for(datatype)
    answers = [_ask(client, datatype, case, binary) for case in cases]
    details = [_mismatch(case, answer) for case, answer in zip(cases, answers, strict=True)]
    fault = _fault(client, datatype, binary, cases, answers) if any(details) else None
    for case, answer, detail in zip(cases, answers, details, strict=True):
        if not detail:
            yield CaseResult(datatype, encoding, case.name, "ok")
        elif optional and not fault and isinstance(answer, ServerError):
            detail = f"binary_tensor_data is not among the server's extensions, and {detail}"
            yield CaseResult(datatype, encoding, case.name, "skipped", detail)
        else:
            yield CaseResult(datatype, encoding, case.name, "failed", detail, fault)


def _ask(client: Client, datatype: str, case: Case, binary: bool) -> Array | Exception:
    """Return the server's answer if it has the right type and shape, or else what is wrong."""
    try:
        outputs = client.infer(model_name(datatype), case.inputs, binary=binary)
    except (ServerError, *_BAD_ANSWER) as error:
        if isinstance(error, ServerError) and error.status in _DENIED:
            raise
        return error
    if (found := outputs.get(OUTPUT)) is None:
        return MalformedError(f"expected the output {OUTPUT}, but found {brief(list(outputs))}")
    if found.dtype != case.first.dtype or found.shape != case.first.shape:
        return MalformedError(
            f"expected {datatype} {list(case.first.shape)}, "
            f"but found {datatype_of(ElementType.of(found.dtype))} {list(found.shape)}"
        )
    return found


def _mismatch(case: Case, answer: Array | Exception) -> str:
    if isinstance(answer, Exception):
        return str(answer)
    for index in range(len(answer)):
        one = slice(index, index + 1)
        if _bits(expected := case.expected[one]) != _bits(found := answer[one]):
            addition = f"{_value(case.first[one])} + {_value(case.second[one])}"
            return f"{addition} gave {_shown(found)}, not {_shown(expected)}"
    return ""


def _fault(
    client: Client, datatype: str, binary: bool, cases: list[Case], answers: list[Array | Exception]
) -> str | None:
    pairs = [(c, a) for c, a in zip(cases, answers, strict=True) if not isinstance(a, Exception)]
    if datatype != "BYTES":
        # Right answers agree with any fault that only a refused case would have shown.
        return diagnose(datatype, pairs) if any(_mismatch(*pair) for pair in pairs) else None
    # A reversed length breaks the framing, so the evidence is which lengths get through.
    whole = b"x" * EITHER_ORDER_LENGTH

    def passes(first: bytes, second: bytes) -> bool:
        case = case_of(datatype, "", [first] * 2, [second] * 2)
        return not _mismatch(case, _ask(client, datatype, case, binary))

    if not binary or passes(b"x", b"y") or not passes(whole, whole):
        return None
    verb = "writes" if passes(whole[1:], b"x") else "reads"
    return f"{verb} BYTES length prefixes in big-endian order"


def _bits(element: Array) -> bytes:
    return bytes(element[0]) if element.dtype == object else to_bytes(element)


def _value(element: Array) -> str:
    value = element[0]
    if ElementType.of(element.dtype).kind == "float":
        return f"{float(value):.{17 if element.itemsize == 8 else 9}g}"
    return brief(value[:20]) if isinstance(value, bytes) else str(value)


def _shown(element: Array) -> str:
    """Show a value, and its bytes as they are sent."""
    return _value(element) + ("" if element.dtype == object else f" ({_bits(element).hex(' ')})")
