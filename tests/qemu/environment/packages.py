"""Small projects, installed packages and indexes, made for the tests."""

import hashlib
import io
import tarfile
import textwrap
import zipfile

from endian.qemu.environment.discovery.target import Target

TARGET = Target("forky", "s390x", "3.14.0", 41)
S390X = "cp311-abi3-manylinux2014_s390x"
X86 = "cp311-abi3-manylinux2014_x86_64"
PURE = "py3-none-any"
ELF = b"\x7fELF\x02\x01\x01"


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
    return folder


def _metadata(name, version, requires, python=None, summary=None):
    fields = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Python: {python}"] * bool(python)
    fields += [f"Summary: {summary}"] * bool(summary)
    return "\n".join(fields + [f"Requires-Dist: {text}" for text in requires]) + "\n"


def _contents(name, version, requires=(), *, tag=PURE, files=None, info=None, **fields):
    module = name.replace("-", "_")
    contents = {f"{module}/__init__.py": f"version = {version!r}\n", **(files or {})}
    if tag != PURE:
        contents[f"{module}/_native.abi3.so"] = ELF
    wheel_file = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    records = {"METADATA": _metadata(name, version, requires, **fields), "WHEEL": wheel_file}
    for key, text in {**records, **(info or {}), "RECORD": ""}.items():
        contents[f"{module}-{version}.dist-info/{key}"] = text
    contents[f"{module}-{version}.dist-info/RECORD"] = "".join(f"{n},,\n" for n in contents)
    return contents


def install(site, name, version, requires=(), **options):
    write(site, _contents(name, version, requires, **options))


def wheel(folder, name, version, requires=(), *, tag=PURE, **options):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name.replace('-', '_')}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in _contents(name, version, requires, tag=tag, **options).items():
            archive.writestr(member, content)
    return path


def sdist(folder, name, version, requires=(), files=None):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}.tar.gz"
    contents = {"PKG-INFO": _metadata(name, version, requires), "setup.py": "", **(files or {})}
    with tarfile.open(path, "w:gz") as archive:
        for member, text in contents.items():
            data = textwrap.dedent(text).encode()
            entry = tarfile.TarInfo(f"{name}-{version}/{member}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()
