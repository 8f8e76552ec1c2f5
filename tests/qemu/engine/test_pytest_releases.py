"""The plugin with third-party releases: a library's real fault, and the oldest pytest."""

import subprocess
import sys

import pytest

from tests.qemu.engine.projects import Project

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]


def install(folder, *requirements):
    """Variables that put these releases before the ones installed here."""
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
    subprocess.run([*command, *requirements], check=True)
    return {"PYTHONPATH": str(folder)}


def test_onnx_ir_int32_fault_is_s390x_only_and_a_python_change_is_not(tmp_path):
    project = Project(
        tmp_path / "project",
        test_it=f"""
        import onnx
        import onnx_ir

        def test_int32_data():
            proto = onnx.TensorProto(dims=[2], int32_data=[1, 258])
            proto.data_type = onnx.TensorProto.INT32
            tensor = onnx_ir.serde.deserialize_tensor(proto)
            assert tensor.tobytes() == bytes.fromhex("01000000 02010000")

        def test_python_version():
            import sys
            assert sys.version == {sys.version!r}
        """,
    )
    env = install(tmp_path / "packages", "onnx-ir==1.2.0", "sympy", "mpmath<1.4")
    result = project.run("--endian=both", "--junitxml=junit.xml", env=env)
    assert result.returncode == 1
    assert "native: 2 passed" in result.stdout
    assert "is 01 00 00 00 02 01 00 00 with each group of 4 bytes reversed" in result.stdout
    assert project.verdicts() == {
        "test_int32_data [s390x]": "s390x only",
        "test_python_version [s390x]": "package versions",
    }


def test_the_oldest_pytest(tmp_path):
    """The guest's pytest is the same on bookworm, and a newer one on the default image."""
    project = Project(
        tmp_path / "project",
        test_it="""
        import sys
        def test_reads(): assert int.from_bytes(b"\\1\\0", sys.byteorder) == 1
        def test_same(same_bytes): same_bytes(b"same")
        """,
    )
    env = install(tmp_path / "packages", "pytest==7.2.0", "pluggy==1.0.0")
    result = project.run(
        "--endian=both", "--endian-image=bookworm", "--junitxml=junit.xml", env=env
    )
    assert result.returncode == 1
    assert "pytest-7.2.0, pluggy-1.0.0" in result.stdout and "1 failed, 3 passed" in result.stdout
    assert project.verdicts() == {"test_reads [s390x]": "s390x only"}
    result = project.run("--endian=both", "-k", "same", env=env)
    assert result.returncode == 0 and "2 passed" in result.stdout
