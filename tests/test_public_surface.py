"""What users may rely on. `python -m tests.test_public_surface` prints it, as it is today."""

import argparse
import inspect
from enum import Enum
from importlib import import_module
from pathlib import Path

import pytest

from endian.cli import COMMANDS, build_parser
from endian.qemu import plugin

MODULES = ["", ".sparse", ".serialization", ".serialization.ort", ".serialization.kserve"]
MODULES += [".models", ".serving"]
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
    else:
        if not issubclass(value, Enum) and value.__name__ != "StoredTensor":  # Not made by users.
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


def surface():
    for module in map(import_module, (f"endian{each}" for each in MODULES)):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for command in COMMANDS:
        (chooser,) = build_parser(command)._subparsers._group_actions
        yield from options(f"endian {command}", chooser.choices[command])
    parser = pytest.Parser(_ispytest=True)
    plugin.pytest_addoption(parser)
    for option in parser.getgroup("endian").options:
        if option.attrs()["help"] != argparse.SUPPRESS:
            for choice in option.attrs().get("choices") or [""]:
                yield f"pytest {option.names()[0]} {choice}".strip()


@pytest.mark.endian("little")  # It is the same on both, and imports every extra.
def test_the_public_surface_is_as_recorded():
    recorded, found = set(RECORD.read_text().splitlines()), set(surface())
    assert sorted(recorded - found) == [], "these are promises to users, and no longer hold"
    assert sorted(found - recorded) == [], f"if these are to stay for good, add them to {RECORD}"


if __name__ == "__main__":
    print("\n".join(surface()))
