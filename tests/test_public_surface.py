"""What users may rely on. `python -m tests.test_public_surface` prints it, as it is today."""

import argparse
import inspect
import io
import json
from contextlib import redirect_stdout
from dataclasses import is_dataclass
from enum import Enum
from importlib import import_module
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from endian import settings
from endian.cli import COMMANDS, build_parser, main
from endian.qemu.plugin import hooks
from endian.serialization.formats import Format
from endian.serialization.kserve.schema import ALL_METHODS, SERVICE
from endian.serialization.reader import StoredModel
from tests.support import CASES, ROOT

MODULES = ["", ".sparse", ".serialization", ".serialization.ort", ".serialization.kserve"]
MODULES += [".models", ".serving"]
REPORTS = {
    "inspect": "{cases}/mlp.onnx",
    "check": "{cases}/mlp.damaged.onnx",
    "diff": "{cases}/mlp.onnx {cases}/mlp.damaged.onnx",
    "repair": "{cases}/mlp.damaged.onnx -o {out}/a.onnx",
    "bf16 audit": "{cases}/half.onnx --target nnpa-z17",
    "bf16 lower": "{cases}/half.onnx -o {out}/b.onnx",
    "bf16 ops": "",
    "verify": "{cases}/sparse_add.onnx",
    "lint": "{out}/faulty.py {out}/broken.py",
    "probe": "--write-models {out}/models",
}
RECORD = Path(__file__).with_name("public_surface.txt")


def parameters(name, function):
    """One line a parameter, so that a new optional one breaks no recorded line."""
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [each.name for each in found if each.default is each.empty and each.kind < 2]
    required += [f"{p.name}=" for p in found if p.default is p.empty and p.kind is p.KEYWORD_ONLY]
    yield f"{name}({', '.join(required)})"
    for position, each in enumerate(found):
        if each.default is not each.empty:
            where = "by name" if each.kind is each.KEYWORD_ONLY else f"at {position}"
            plain = isinstance(each.default, str | int | float | tuple | None)
            yield f"{name}: {each.name}{f'={each.default!r}' * plain}, {where}"


def members(name, value):
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield from parameters(name, value)
    elif not inspect.isclass(value):
        yield f"{name} = {value.value}" if isinstance(value, Enum) else name
    elif issubclass(value, Exception):
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-2])
        yield from (f"{name}.{each}" for each in inspect.get_annotations(value))
    else:
        is_report = is_dataclass(value) and value.__module__.startswith("endian.models")
        # Users are given these, and do not make them.
        if not (issubclass(value, Enum) or value.__name__.startswith("Stored") or is_report):
            yield from parameters(name, value)
        ours = [base for base in value.__mro__ if base.__module__.startswith("endian")]
        names = {each for base in ours for each in (*vars(base), *inspect.get_annotations(base))}
        for each in sorted(each for each in names if not each.startswith("_")):
            yield from members(f"{name}.{each}", getattr(value, each, None))


def options(name, parser):
    yield name
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from options(f"{name} {word}", inner)
        elif action.dest != "help":
            for flag in action.option_strings or [f"<{action.dest}>"]:
                yield from (f"{name} {flag} {each}".strip() for each in action.choices or [""])


def library():
    for module in map(import_module, (f"endian{each}" for each in MODULES)):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    yield from members("endian.serialization.open_model()", StoredModel)
    yield from (f"endian.serialization.open_model().format.{each.name}" for each in Format)


def commands():
    for command in COMMANDS:
        (chooser,) = build_parser(command)._subparsers._group_actions
        yield from options(f"endian {command}", chooser.choices[command])


def reports():
    """The keys of what --json prints. The tests of each command hold their values."""
    with TemporaryDirectory() as folder:
        Path(folder, "faulty.py").write_text("import struct; file.write(struct.pack('I', 1))")
        Path(folder, "broken.py").write_text("(")
        for name, arguments in REPORTS.items():
            words = [word.format(cases=CASES, out=folder) for word in arguments.split()]
            with redirect_stdout(io.StringIO()) as printed:
                main([*name.split(), *words, "--json"])
            yield from dict.fromkeys(
                keys(f"endian {name} --json: ", json.loads(printed.getvalue()))
            )


def keys(path, value):
    for each in value if isinstance(value, list) else ():
        yield from keys(f"{path}[]", each)
    for key, each in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        yield from keys(f"{path}.{key}", each)


def plugin_and_ci():
    parser = pytest.Parser(_ispytest=True)
    hooks.pytest_addoption(parser)
    for option in parser.getgroup("endian").options:
        if option.attrs()["help"] != argparse.SUPPRESS:
            for choice in option.attrs().get("choices") or [""]:
                yield f"pytest {option.names()[0]} {choice}".strip()
    yield from (f"[tool.endian] {key}" for key in settings.KEYS)
    action = import_module("yaml").safe_load((ROOT / "action.yml").read_text())
    yield from (f"action input {k} = {v['default']!r}" for k, v in action["inputs"].items())
    yield from (f"action output {name}" for name in action["outputs"])


def routes():
    from endian.serving.server import http_server

    paths = {
        "GET": http_server.QUERIES,
        "POST": [*http_server.INFER_PATHS, *http_server.POSTED_QUERIES],
    }
    yield from (f"{verb} {path.replace(':[^/]+', '')}" for verb in paths for path in paths[verb])
    yield from (f"gRPC {SERVICE}/{method}" for method in ALL_METHODS)


def surface():
    return chain(library(), commands(), reports(), plugin_and_ci(), routes())


@pytest.mark.endian("little")  # It is the same on both, and imports every extra.
def test_the_public_surface_is_as_recorded():
    recorded, found = set(RECORD.read_text().splitlines()), set(surface())
    assert sorted(recorded - found) == [], "these are promises to users, and no longer hold"
    assert sorted(found - recorded) == [], f"if these are to stay for good, add them to {RECORD}"


if __name__ == "__main__":
    print("\n".join(surface()))
