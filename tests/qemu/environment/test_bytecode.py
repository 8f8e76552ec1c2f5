"""The bytecode of the store's packages. The compiler here is a stand-in."""

from pathlib import Path
from types import SimpleNamespace

from endian.qemu.environment.userbase import bytecode
from endian.settings import Settings
from tests.qemu.environment.packages import write


def test_each_python_of_a_suite_gets_its_own(tmp_path, monkeypatch):
    def compile_files(tools, host, version, jobs):
        for _, output, _ in jobs:
            Path(output).touch()

    monkeypatch.setattr(bytecode, "compile_files", compile_files)
    package, settings = write(tmp_path / "package", {"a.py": ""}), Settings(cache_dir=tmp_path)
    for version in ("3.13", "3.14"):
        folder = write(tmp_path / version, {f"usr/bin/python{version}": ""})
        image = SimpleNamespace(
            id=version, suite="forky", python_version=version, host="", root=folder, tools=folder
        )
        bytecode.share_bytecode([str(package)], tmp_path / "site", image, settings)
        found = bytecode.bytecode_folder(image, settings).rglob("*.pyc")
        assert [path.name for path in found] == [bytecode.bytecode_name("a.py", version)]
