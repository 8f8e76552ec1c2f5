"""One test a fault. Each passes on a little-endian host, and compares with its format's bytes."""

import base64
import io
import struct
from types import SimpleNamespace

import numpy as np

VALUES = [1.5, -2.0]
FLOATS = bytes.fromhex("0000c03f 000000c0")
DOUBLE = bytes.fromhex("00000000 0000f83f")  # 1.5


def test_cdflib_pads_a_sparse_variable(tmp_path):
    from cdflib import cdfread, cdfwrite

    spec = {"Variable": "v", "Data_Type": 8, "Num_Elements": 1, "Rec_Vary": True, "Dim_Sizes": []}
    file = cdfwrite.CDF(tmp_path / "a.cdf", cdf_spec={"rDim_sizes": [1], "Encoding": 6})
    file.write_var({**spec, "Sparse": "prev_sparse"}, var_data=[[2], np.array([7])])
    file.close()
    assert cdfread.CDF(tmp_path / "a.cdf").varget("v").tolist() == [1 - 2**63, 1 - 2**63, 7]


def test_dbfread_reads_a_double():
    from dbfread import FieldParser

    header = SimpleNamespace(dbversion=0x30)
    table = SimpleNamespace(header=header, encoding="ascii", char_decode_errors="strict")
    assert FieldParser(table).parseB(None, DOUBLE) == 1.5


def test_edfio_reads_samples():
    from edfio import Edf, EdfSignal, read_edf

    header = Edf([EdfSignal(np.array(VALUES), 2)]).to_bytes()[:-4]
    assert read_edf(header + b"\1\0\2\1").signals[0].digital.tolist() == [1, 258]


def fcs_file():
    from flowio import create_fcs

    return create_fcs(io.BytesIO(), VALUES, ["a", "b"]).getvalue()


def test_flowio_writes_events():
    assert b"BYTEORD/1,2,3,4" in fcs_file() and fcs_file()[-8:] == FLOATS


def test_flowio_reads_events():
    from flowio import FlowData

    assert list(FlowData(io.BytesIO(fcs_file()[:-8] + FLOATS)).events) == VALUES


def test_gguf_dequantizes_a_block():
    import gguf

    block = np.frombuffer(bytes.fromhex("003e") + b"\2" * 32, np.uint8)  # Its scale is 1.5.
    assert gguf.dequantize(block, gguf.GGMLQuantizationType.Q8_0)[0] == 3


def test_gguf_writes_a_little_endian_file(tmp_path):
    import gguf

    writer, kind = gguf.GGUFWriter(tmp_path / "m", "llama"), gguf.GGMLQuantizationType.BF16
    writer.add_tensor("w", gguf.quantize(np.float32(VALUES), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert (tmp_path / "m").read_bytes()[-32:-28] == bytes.fromhex("c03f 00c0")


def test_laspy_reads_a_point():
    import laspy

    laspy.create(point_format=0).write(empty := io.BytesIO())
    header = bytearray(empty.getvalue())
    header[107:111] = b"\1\0\0\0"  # The number of points.
    assert laspy.read(bytes(header) + b"\1\0\0\0" + bytes(16)).X.tolist() == [1]


def test_meshio_reads_a_gmsh_file(tmp_path):
    import meshio

    head = b"$MeshFormat\n2.2 1 8\n\1\0\0\0\n$EndMeshFormat\n$Nodes\n1\n\1\0\0\0"
    (tmp_path / "m.msh").write_bytes(head + DOUBLE * 3 + b"\n$EndNodes\n")
    assert meshio.gmsh.read(tmp_path / "m.msh").points.tolist() == [[1.5] * 3]


def tdms_file(values):
    from nptdms import ChannelObject, TdmsWriter

    with TdmsWriter(file := io.BytesIO()) as writer:
        writer.write_segment([ChannelObject("group", "channel", values)])
        return file.getvalue()


def test_nptdms_writes_strings():
    assert tdms_file(["ab"])[-6:] == b"\2\0\0\0ab"


def test_nptdms_writes_numbers():
    assert tdms_file(np.array(VALUES, "<f4").astype(np.float32))[-8:] == FLOATS


def test_openai_decodes_an_embedding():
    from openai import omit
    from openai.lib._parsing._embeddings import parse_embedding_response

    answer = SimpleNamespace(data=[SimpleNamespace(embedding=base64.b64encode(FLOATS).decode())])
    assert parse_embedding_response(answer, encoding_format=omit).data[0].embedding == VALUES


def test_pyabf_writes_a_header(tmp_path):
    from pyabf.abfWriter import writeABF1

    writeABF1(np.array([VALUES]), tmp_path / "a.abf", 1000)
    assert (tmp_path / "a.abf").read_bytes()[8:10] == b"\5\0"


def test_pyabf_reads_a_header():
    from pyabf.abfReader import AbfReader

    assert AbfReader(io.BytesIO(b"\2\1\0\0")).readUInt32() == 258


def test_pybloom_finds_a_key_in_a_stored_filter():
    from pybloom_live import BloomFilter

    stored = struct.pack("<dQQQQ", 0.1, 4, 7, 4, 1) + bytes.fromhex("20500008")
    assert "key" in BloomFilter.fromfile(io.BytesIO(stored))


def test_pygltflib_unpacks_vertices():
    import pygltflib as gl
    from pygltflib.utils import unpackURI

    uri = "data:application/octet-stream;base64," + base64.b64encode(FLOATS).decode()
    model = gl.GLTF2(
        buffers=[gl.Buffer(uri=uri, byteLength=8)],
        bufferViews=[gl.BufferView(buffer=0, byteLength=8, target=gl.ARRAY_BUFFER)],
        accessors=[gl.Accessor(bufferView=0, componentType=gl.FLOAT, count=2)],
    )
    assert unpackURI(model)[1] == [tuple(VALUES)]


def test_pytds_reads_a_float():
    from pytds.tds_types import FloatSerializer

    wire = SimpleNamespace(unpack=lambda layout: layout.unpack(DOUBLE))
    assert FloatSerializer().read(wire) == 1.5


def test_scapy_builds_a_length():
    from scapy.contrib.homeplugav import ModuleOperationConfirmation

    assert bytes(ModuleOperationConfirmation(OPDataLength=None))[7:9] == b"\x18\0"


def test_tensorboardx_writes_a_record(tmp_path):
    from tensorboardX.record_writer import RecordWriter

    writer = RecordWriter(str(tmp_path / "events"))
    writer.write(b"hi")
    writer.close()
    assert (tmp_path / "events").read_bytes()[:8] == b"\2\0\0\0\0\0\0\0"
