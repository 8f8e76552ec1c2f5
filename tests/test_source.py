"""The checks behind `test_structure.py` find what is planted for them."""

import ast

import pytest

from tests.source import circle, folder_graph, host_order_reads, import_graph, swaps


def graph_of(**sources):
    return import_graph({name.replace("_", "."): ast.parse(text) for name, text in sources.items()})


@pytest.mark.parametrize(
    "back",
    [
        "import p.a",
        "from p import a",
        "from p.a import name",
        "from . import a",
        "from .a import name",
        "def late():\n    from p.a import name",
        "if TYPE_CHECKING:\n    from p.a import Name",
    ],
)
def test_a_circle_through_another_module_is_found(back):
    sources = {"p": "", "p_a": "from p.b import name", "p_b": "import p.c, os"}
    assert circle(graph_of(**sources, p_c="")) == []
    assert circle(graph_of(**sources, p_c=back)) == ["p.a", "p.b", "p.c", "p.a"]


def test_a_package_is_in_a_circle_only_for_its_own_names():
    assert circle(graph_of(p="from .a import name", p_a="from p import b", p_b="")) == []
    assert circle(graph_of(p="from .a import name", p_a="from p import name")) == ["p", "p.a", "p"]


@pytest.mark.parametrize("back", ["from ..a import y", "import p.loose"])
def test_folders_can_be_in_a_circle_that_no_module_is_in(back):
    graph = graph_of(p_a_x="import p.b.x", p_a_y="", p_b_x="", p_b_y=back, p_loose="import p.a.y")
    assert circle(graph) == []
    assert circle(folder_graph(graph, "p")) == ["p.a", "p.b", "p.a"]


@pytest.mark.parametrize(
    "code",
    [
        "a.byteswap()",
        "map(np.ndarray.byteswap, arrays)",
        "getattr(a, 'byteswap')()",
        "a.astype(a.dtype.newbyteorder())",
        "a.astype('>f4')",
        "a.astype('<u2')",
        "a.astype(dtype=f'<u{width}')",
        "a.view('>' + code)",
        "a.view('>u%d' % width)",
        "np.frombuffer(data, '<f4')",
        "np.dtype([('a', '>i8')])",
        "np.dtype('>u2, >u4')",
        "WIRE = '>u4'",
        "struct.unpack('>I', data)",
        "struct.Struct(f'!{count}H')",
        "int.from_bytes(data, 'big')",
        "int.from_bytes(data)",
        "size.to_bytes(4, sys.byteorder)",
    ],
)
def test_a_planted_swap_is_found(code):
    assert swaps(ast.parse(f"pass\n{code}")) == [2]


@pytest.mark.parametrize(
    "code",
    [
        "a.astype(np.float32).view(f'=u{width}')",
        "struct.Struct('<I'), struct.pack(f'<{count}f', *values), struct.pack('<' + code, 1)",
        "int.from_bytes(data, 'little'), size.to_bytes(4, byteorder='little')",
        "from_bytes(data, kind, byteorder='big'), endian.to_bytes(a)",
        "f'{name:>8} {name:<{width}}', f'<{name}>', '<buffer>', {'<': '>'}, '>= 0'",
        "'never call a.byteswap()'  # Nor a.newbyteorder().",
    ],
)
def test_what_only_looks_like_a_swap_is_not(code):
    assert swaps(ast.parse(code)) == []


@pytest.mark.parametrize(
    "code", ["sys.byteorder", "from sys import byteorder", "from endian.core.byteorder import HOST"]
)
def test_a_planted_look_at_the_host_is_found(code):
    assert host_order_reads(ast.parse(f"f(byteorder='little')\n{code}")) == [2]
