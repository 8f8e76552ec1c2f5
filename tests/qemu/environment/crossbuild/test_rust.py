"""Real cross builds of Rust, and rebuilds that cargo alone would get wrong."""

import pytest

from endian import HostError
from endian.qemu import cache
from endian.qemu.environment.crossbuild.backend import BuildBackend
from endian.settings import load_settings
from tests.qemu.environment.crossbuild.projects import edit_unseen, listing, pyproject
from tests.qemu.environment.packages import sdist, write

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

LIBRARY = "[lib]\ncrate-type = ['cdylib']\n"
# The low-level crate: `pyo3` itself, with its macros, takes several times as long to compile.
PYO3 = "pyo3-ffi = {version = '0.27', features = ['extension-module']}\n"
UNOPTIMISED = "[profile.release]\nopt-level = 0\n"
FIRST = "from demo import _ext; print(_ext.first)"
MODULE = """
    use pyo3_ffi::*;
    #[no_mangle]
    pub unsafe extern "C" fn PyInit__ext() -> *mut PyObject {
        let mut definition: PyModuleDef = std::mem::zeroed();
        definition.m_base = PyModuleDef_HEAD_INIT;
        definition.m_name = c"_ext".as_ptr();
        let module = PyModule_Create(Box::leak(Box::new(definition)));
        let text = std::ffi::CString::new(format!("{:?}", %s)).unwrap();
        PyModule_AddStringConstant(module, c"first".as_ptr(), text.as_ptr());
        module
    }
"""
# It does not tell cargo of the file, and leaves alone what an earlier run made.
BUILD_SCRIPT = """
    fn main() {
        let made = std::env::var("OUT_DIR").unwrap() + "/made.rs";
        if !std::path::Path::new(&made).exists() { std::fs::copy("number.txt", made).unwrap(); }
        println!("cargo:warning=opt-level {}", std::env::var("OPT_LEVEL").unwrap());
        println!("cargo:rerun-if-changed=build.rs");
    }
"""
MADE = 'include!(concat!(env!("OUT_DIR"), "/made.rs"))'
ONLY_FOR_S390X = """
    #[cfg(any(target_arch = "x86_64", not(target_endian="big")))]
    compile_error!("the build script took the host for the target");
"""


def manifest(name, more=""):
    return f"[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n{more}"


@pytest.fixture
def logs(monkeypatch):
    """The output of each build."""
    found, build = [], BuildBackend.build

    def noting(backend, *arguments):
        asked = build(backend, *arguments)
        found.append(backend.output.decode())
        return asked

    monkeypatch.setattr(BuildBackend, "build", noting)
    return found


def test_pyo3_with_maturin_in_a_workspace_above_the_project(tmp_path, guest, logs):
    maturin = 'tool.maturin = {module-name = "demo._ext", python-source = "python"}\n'
    files = {
        "Cargo.toml": "[workspace]\nmembers = ['wire', 'bindings']\nresolver = '2'\n" + UNOPTIMISED,
        "wire/Cargo.toml": manifest("wire"),
        "wire/build.rs": BUILD_SCRIPT + ONLY_FOR_S390X,
        "wire/number.txt": "5",
        "wire/src/data.bin": "A",
        "wire/src/lib.rs": f"""
            pub fn all() -> Vec<u32> {{
                let first = 0x01020304u32.to_ne_bytes()[0];
                vec![first.into(), include_bytes!("data.bin")[0].into(), {MADE}]
            }}
        """,
        "bindings/Cargo.toml": manifest(
            "demo", f"{LIBRARY}[dependencies]\n{PYO3}wire.path = '../wire'\n"
        ),
        "bindings/pyproject.toml": maturin + pyproject("maturin", "maturin"),
        "bindings/src/lib.rs": MODULE % "wire::all()",
        "bindings/python/demo/__init__.py": "label = 'old'\n",
    }
    top = write(tmp_path / "my café", files)
    root, before = top / "bindings", listing(top)
    assert guest(root, FIRST).out == "[1, 65, 5]"
    assert listing(top) == before
    assert "opt-level 0" in logs[0]

    write(root, {"python/demo/__init__.py": "label = 'new'\n", "tests/test_new.py": ""})
    assert guest(root, "import demo; print(demo.label)").out == "new"
    assert len(logs) == 1

    edit_unseen(top / "wire/src/data.bin", "A", "B")
    edit_unseen(top / "wire/number.txt", "5", "6")
    assert guest(root, FIRST).out == "[1, 66, 6]"
    edit_unseen(top / "wire/src/lib.rs", "0x01", "0x09")
    assert guest(root, FIRST).out == "[9, 66, 6]"
    assert ["Compiling pyo3" in log for log in logs] == [True, False, False]


def test_cffi_bindings_and_a_crate_that_stays_compiled(tmp_path, guest, logs):
    far = {
        "Cargo.toml": manifest("far"),
        "build.rs": BUILD_SCRIPT,
        "number.txt": "10",
        "src/lib.rs": f"pub fn number() -> u8 {{ {MADE} }}",
    }
    far = write(tmp_path / "far", far)
    files = {
        "Cargo.toml": manifest("demo", f"{LIBRARY}[dependencies]\nfar.path = '{far}'\n"),
        "pyproject.toml": 'tool.maturin.bindings = "cffi"\n'
        + pyproject("maturin", "maturin", "cffi", more='dependencies = ["cffi"]'),
        "src/lib.rs": """
            #[no_mangle]
            pub extern "C" fn first() -> u8 { 0x01020304u32.to_ne_bytes()[0] + far::number() }
        """,
    }
    root, code = write(tmp_path / "p", files), "import demo; print(demo.lib.first())"
    assert guest(root, code).out == "11"
    edit_unseen(root / "src/lib.rs", "0x01", "0x02")
    assert guest(root, code).out == "12"
    assert "Compiling far" not in logs[-1]
    # The last build never opened this file.
    edit_unseen(far / "number.txt", "10", "20")
    assert guest(root, code).out == "22"

    # A cleaner takes a file that cargo would not miss, and that rustc needs.
    kept = (cache.scratch(load_settings(root)) / "cargo").glob("*/target/*/*/build/far-*/out/*")
    max(kept, key=lambda path: path.stat().st_mtime).unlink()
    edit_unseen(root / "src/lib.rs", "0x02", "0x03")
    assert guest(root, code).out == "23"
    assert "Compiling far" in logs[-1]
    assert guest(root, code, twin=True).out == "24"

    write(far, {"Cargo.toml": manifest("far", "rust-version = '1.999'")})
    message = r"the crate far@1.0.0 needs Rust 1.999, and the \w+ image has Rust 1\.\d+"
    with pytest.raises(HostError, match=message):
        guest(root, code)


def test_a_source_only_dependency_with_setuptools_rust(tmp_path, guest, serve_source, capfd):
    module = '{target = "endian_crab._ext", binding = "NoBinding"}'
    modules = f"tool.setuptools-rust.ext-modules = [{module}]\n"
    tools = ("setuptools.build_meta", "setuptools", "setuptools-rust")
    files = {
        "pyproject.toml": modules + pyproject(*tools, name="endian-crab"),
        "setup.py": "import setuptools; setuptools.setup(packages=['endian_crab'])",
        "endian_crab/__init__.py": "",
        "Cargo.toml": manifest("crab", f"{LIBRARY}{UNOPTIMISED}[dependencies]\n{PYO3}"),
        "src/lib.rs": MODULE % "[0x01020304u32.to_ne_bytes()[0]]",
    }
    sdist(serve_source, "endian_crab", "1.0", files=files)
    root = write(tmp_path / "app", {"requirements.txt": "endian-crab\n"})
    assert guest(root, FIRST.replace("demo", "endian_crab")).out == "[1]"
    before, _, _ = capfd.readouterr().err.partition("building endian-crab")
    assert 'may take minutes. In [tool.endian], omit = ["endian-crab"]' in before


@pytest.fixture
def serve_source(tmp_path, monkeypatch):
    """A folder of releases, beside the index that has the build tools."""
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "links"))
    return tmp_path / "links"
