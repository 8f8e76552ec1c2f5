"""Triton's own client and server, each in a virtual environment that is made once and cached."""

import shutil
import subprocess
import sys
import venv

from endian.qemu.cache import digest, publish
from endian.settings import load_settings

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def tritonclient_python():
    """It pins an older ml_dtypes than ours."""
    return _environment("tritonclient", ["tritonclient[http,grpc]==2.75.0"]) / "bin" / "python"


def tritonserver_packages():
    """A site-packages with `pytriton/tritonserver`, and NumPy for its Python backend."""

    def add_stub(root):
        server = _packages(root) / "pytriton" / "tritonserver"
        stub = server / "python_backend_stubs" / VERSION / "triton_python_backend_stub"
        shutil.copy(stub, server / "backends" / "python")

    wanted = ["--no-deps", "nvidia-pytriton==0.7.0", "numpy<2"]
    return _packages(_environment("tritonserver", wanted, add_stub))


def _packages(root):
    return root / "lib" / f"python{VERSION}" / "site-packages"


def _environment(name, wanted, finish=lambda root: None):
    def fill(root):
        venv.create(root, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", root / "bin" / "python"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", *wanted], check=True)
        finish(root)

    key = digest(wanted, sys.base_prefix, VERSION)
    return publish(load_settings().cache_dir / "test-peers" / f"{name}-{key}", fill)
