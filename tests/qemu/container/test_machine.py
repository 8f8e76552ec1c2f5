"""A guest behaves as a Debian machine does, and runs only the code on disk, and only as s390x."""

import ast
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from endian.qemu import cache
from endian.qemu.container import Container, Launch, mounts
from endian.qemu.images import ensure_image
from endian.qemu.images.bytecode import bytecode_folder

pytestmark = pytest.mark.endian("little")

# Has `endian run` give its guest the packages in ./base.
WITH_PACKAGES = """
import functools, pathlib; from endian.cli import _images
_images.Launch = functools.partial(_images.Launch, packages=pathlib.Path.cwd() / "base")
"""
SURVEY = r"""
import ctypes.util, os, ssl, subprocess, sys, venv

def output(command, **options):
    try:
        done = subprocess.run(command, stdout=-1, stderr=-2, text=True, **options)
    except OSError as error:
        return type(error).__name__
    return done.stdout.strip()

def failure(start, *arguments):
    try:
        start(*arguments)
    except OSError as error:
        return type(error).__name__

def edited():
    found = []
    for value in (1, 2):
        open("edited.py", "w").write(f"VALUE = {value}")
        os.utime("edited.py", (9, 9))
        sys.modules.pop("edited", None)
        sys.path_importer_cache.clear()
        found.append(__import__("edited").VALUE)
    return found

child = ["-c", "import sys, mine, endian; print(sys.byteorder, bool(sys.pycache_prefix))"]
venv.create("env", system_site_packages=True, symlinks=True)
print({
    "library": ctypes.util.find_library("m"),
    "certificates": bool(ssl.create_default_context().get_ca_certs()),
    "programs": output(
        "tar c base | gzip | tar tz | awk 'END {print NR}'; find base -name '*.py';"
        "perl -e 'print unpack q(H*), pack q(S), 258'", shell=True
    ).split(),
    "missing": [
        output(["/usr/bin/no-such-program"]),
        failure(os.posix_spawn, "/usr/bin/no-such-program", ["x"], {}),
    ],
    "children": [
        output([sys.executable, "-I", *child]),
        output([sys.executable, "-sE", *child], env={}),
        output(["env/bin/python", *child], env={}),
    ],
    "edited": edited(),
    "host": [
        output(["./static"]),
        output(["./dynamic"]),
        output(["./script"]),
        output(["./link"], env={}),
        output([sys.executable, "-S", "-c", "import os; os.execv('./static', ['x'])"]),
        output("./static", shell=True),
    ],
})
"""


def compile_c(source, output, *options):
    if not shutil.which("gcc"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs gcc")
    subprocess.run(["gcc", "-xc", "-", "-o", output, *options], input=source.encode(), check=True)


def test_a_guest_is_a_debian_machine_and_never_native(run, backend, real, no_settings, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    site = no_settings / f"base/lib/python{real.image.python_version}/site-packages"
    site.mkdir(parents=True)
    (site / "mine.py").touch()
    marks = 'int creat(const char *, int); int main() { return creat("ran natively", 0600) < 0; }'
    compile_c(marks, "static", "-static")
    compile_c(marks, "dynamic")
    (no_settings / "link").symlink_to(no_settings / "static")
    (no_settings / "script").write_text("#!./static\n")
    (no_settings / "script").chmod(0o755)
    run[run.index("-c") + 1] = WITH_PACKAGES + run[run.index("-c") + 1]

    found = ast.literal_eval(subprocess.check_output([*run, "python3", "-c", SURVEY], text=True))
    assert not (no_settings / "ran natively").exists()
    refusals = ["a program for the host", "PermissionError", "Permission denied"]
    told = found.pop("host")
    assert all(any(map(text.count, refusals)) for text in told), told
    assert found == {
        "library": "libm.so.6",
        "certificates": True,
        "programs": ["5", str((site / "mine.py").relative_to(no_settings)), "0102"],
        "missing": ["FileNotFoundError"] * 2,
        "children": ["big True"] * 3,
        "edited": [1, 2],
    }


def test_a_bundle_kept_elsewhere_than_debians_is_trusted(real, tmp_path, monkeypatch):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "bundle").write_text("the host's")
    monkeypatch.setattr(mounts, "host_bundle", lambda: tmp_path / "bundle")
    launch = Launch(["cat", "/usr/lib/ssl/cert.pem"])
    assert Container(real.image, real.settings).capture(launch).stdout == b"the host's"


@pytest.mark.parametrize("backend", ["auto", "proot", "direct"])
def test_what_a_cleaner_took_from_scratch_is_made_again(real, tmp_path, backend):
    def version():
        container = Container(real.image, replace(real.settings, backend=backend))
        return container.capture(Launch(["endian", "--version"], cwd=tmp_path)).stdout

    before, scratch = version(), cache.scratch(real.settings) / real.image.id
    compiled = next(bytecode_folder(real.image, real.settings).glob("usr/lib/*/zipapp.*"))
    for lost in ("endian-*/bin/endian", "start-*/**/*.pth", "*/root/usr/lib/*/libc.so.6"):
        for path in scratch.glob(lost):
            path.unlink()
    compiled.unlink()
    assert (version(), before[:7], compiled.exists()) == (before, b"endian ", True)


@pytest.mark.slow
def test_a_pytest_that_goes_by_time_runs_the_edited_test(real, tmp_path):
    settings = replace(real.usual, image="bookworm")
    container = Container(ensure_image(settings, ["python3-pytest"]), settings)
    files = {"conftest.py": "print('conftest', {})", "test_a.py": "def test(): print('test', {})"}
    for value in (1, 2):
        for name, text in files.items():
            (tmp_path / name).write_text(text.format(value))
            os.utime(tmp_path / name, (9, 9))
        out = container.capture(Launch(["python3", "-m", "pytest", "-sq"], cwd=tmp_path)).stdout
        assert out.decode().splitlines()[:2] == [f"conftest {value}", f"test {value}"]


LOADS = """
import cffi, ctypes, shutil, subprocess, _cffi_backend
for name, load in {
    "ctypes": lambda: ctypes.CDLL("./built.so"),
    "cffi": lambda: cffi.FFI().dlopen("./built.so"),
    "compiled cffi": lambda: _cffi_backend.FFI().dlopen("./built.so"),
    "extension": lambda: __import__("built"),
    "the image's": lambda: (ctypes.CDLL("libm.so.6"), cffi.FFI().dlopen("m")),
    "the run's": lambda: ctypes.CDLL(shutil.copy("built.so", "./new.so")),
}.items():
    try:
        load()
        print(name, "loaded")
    except (OSError, ImportError) as error:
        print(name, "refused" if "built for the host" in str(error) else error)
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "proot", "direct"])
def test_the_twin_loads_no_library_that_was_built_for_the_host(real, tmp_path, backend):
    compile_c("void *PyInit_built() { return 0; }", tmp_path / "built.so", "-shared")
    twin = ensure_image(real.usual, ["python3-cffi"], architecture=real.image.host)
    container = Container(twin, replace(real.usual, backend=backend))
    done = container.capture(Launch(["python3", "-c", LOADS], cwd=tmp_path))
    assert done.stdout.decode().splitlines() == [
        *(f"{name} refused" for name in ("ctypes", "cffi", "compiled cffi", "extension")),
        *(f"{name} loaded" for name in ("the image's", "the run's")),
    ]
    (tmp_path / "python").symlink_to(sys.executable)
    done = container.capture(Launch(["sh", "-c", "./python -V"], cwd=tmp_path))
    assert (done.returncode, b"a program for the host" in done.stderr) == (126, True)


@pytest.mark.parametrize("backend", ["auto", "proot"])
def test_beside_a_cross_compiler_only_the_images_own_tools_run(real, tmp_path, backend):
    compile_c('int puts(const char *); int main() { puts("native"); }', tmp_path / "old")
    image = ensure_image(real.usual, host_packages=["binutils-s390x-linux-gnu"])
    script = (
        "s390x-linux-gnu-as --version | head -c 13; cp old new; for p in old new; do ./$p; done"
    )
    launch, settings = (
        Launch(["sh", "-c", script], cwd=tmp_path),
        replace(real.usual, backend=backend),
    )
    done = Container(image, settings).capture(launch)
    assert (done.stdout, done.stderr.count(b"a program for the host")) == (b"GNU assembler", 2)
    assert Container(image, settings).native_gap is None
    built = Container(image, settings, for_build=True).capture(launch)
    assert built.stdout == b"GNU assemblernative\nnative\n"


# On the host, this file does not exist.
NEWER_CALLS = """
set -e; only=/usr/lib/s390x-linux-gnu/libc.so.6
mkdir -p d/sub out; echo text >d/sub/f; tar cf a.tar d; cd out; tar xf ../a.tar; cat d/sub/f
test -r $only; ls $only; mv -n d/sub/f g; test ! -x /usr/bin/git
python3 -Sc 'import os; os.chmod("g", 0o604, follow_symlinks=False)'; stat -c %a g
"""


@pytest.mark.parametrize("suite", ["forky", pytest.param("bookworm", marks=pytest.mark.slow)])
def test_under_proot_newer_system_calls_see_the_image(real, tmp_path, suite):
    settings = replace(real.usual, image=suite, backend="proot")
    launch = Launch(["sh", "-c", NEWER_CALLS], cwd=tmp_path)
    done = Container(ensure_image(settings), settings).capture(launch)
    assert done.stdout == b"text\n/usr/lib/s390x-linux-gnu/libc.so.6\n604\n", done.stderr


def test_under_proot_a_call_that_is_not_listed_does_not_exist():
    # mount_setattr stands for the calls that Linux adds later: no list of ours names it.
    script = """if True:
        import ctypes, errno, os
        from endian.qemu.sandbox import seccomp
        libc = ctypes.CDLL(None, use_errno=True)
        def answer():
            libc.syscall(442, -1, 0, -1, 0, 0)
            return errno.errorcode[ctypes.get_errno()]
        before = answer()
        seccomp.hide_calls_from_proot(())
        print(before != "ENOSYS", answer(), len(os.getrandom(3)))
    """
    assert subprocess.check_output([sys.executable, "-c", script]) == b"True ENOSYS 3\n"
