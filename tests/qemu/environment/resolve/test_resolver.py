"""Choosing a source for each package."""

import pytest

from endian import HostError
from endian.qemu.debian.index import Package
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.needs import Needs
from endian.qemu.environment.discovery.origins import Origin
from endian.qemu.environment.discovery.requirements import parse
from endian.qemu.environment.failures import BuildError
from endian.qemu.environment.resolve import sources as sources_module
from endian.qemu.environment.resolve.notes import differences
from endian.qemu.environment.resolve.plan import PackagePlan, Pick
from endian.qemu.environment.resolve.planner import Planner
from endian.settings import Settings
from tests.qemu.environment.packages import PURE, S390X, TARGET, X86, install, sdist, wheel

# Packages are chosen only on the host.
pytestmark = pytest.mark.endian("little")

RUST = {"pyproject.toml": "[build-system]\nrequires = ['maturin']\nbuild-backend = 'maturin'"}


def test_pure_packages_come_from_the_host_without_the_network(world, monkeypatch):
    monkeypatch.delattr("uv.find_uv_bin")
    requires = ["b[x]", "c; python_version < '3.12'", "d; platform_machine == 's390x'"]
    install(world.site, "a", "1.0", requires)
    install(world.site, "b", "2.0", ["e; extra == 'x'", "c; extra == 'y'"])
    for name in "cde":
        install(world.site, name, "3.0")
    world.debian("a", "5.0")
    assert world.resolve("a") == {
        "a": "1.0 host",
        "b": "2.0 host",
        "d": "3.0 host",
        "e": "3.0 host",
    }


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("", "2.0 wheel"),
        ("!=2.0", "1.0 debian"),
        (">2", "3.0 wheel"),
        (">3", "4.0 source"),
    ],
)
def test_a_compiled_package_comes_the_quickest_way(world, wanted, expected):
    install(world.site, "c", "2.0", tag=X86)
    world.debian("c", "1.0")
    for version in ("2.0", "3.0"):
        wheel(world.links, "c", version, tag=S390X)
    wheel(world.links, "c", "4.0", tag=X86)
    wheel(world.links, "c", "3.1", tag="cp311-cp311-manylinux2014_s390x")
    wheel(world.links, "c", "3.2", tag="cp311-abi3-manylinux_2_99_s390x")
    sdist(world.links, "c", "4.0")
    assert world.resolve(f"c{wanted}") == {"c": expected}


def test_a_pure_package_keeps_its_version_if_what_it_needs_can_be_built(world):
    install(world.site, "pure", "2.0", ["c>=2"])
    install(world.site, "c", "2.0", tag=X86)
    world.debian("c", "1.0")
    wheel(world.links, "pure", "1.0", ["c"])
    sdist(world.links, "c", "2.0")
    assert world.resolve("pure") == {"pure": "2.0 host", "c": "2.0 source"}


def test_else_it_goes_back_to_a_version_that_debians_will_do_for(world):
    install(world.site, "pure", "2.0", ["c>=2"])
    install(world.site, "c", "2.0", tag=X86)
    world.debian("c", "1.0")
    wheel(world.links, "pure", "1.5", ["c>=1.5"])
    wheel(world.links, "pure", "1.0", ["c"])
    sdist(world.links, "c", "2.0", files=RUST)
    assert world.resolve("pure") == {"pure": "1.0 wheel", "c": "1.0 debian"}
    assert differences(world.plan, HostPackages([world.site]), TARGET)[-2:] == [
        "c is 1.0 on s390x (from Debian), 2.0 here",
        "pure is 1.0 on s390x (a wheel), 2.0 here",
    ]
    assert world.resolve("pure>=2") == {"pure": "2.0 host", "c": "2.0 source"}
    assert world.resolve("pure>=2", overrides={"c": parse("c")})["c"] == "1.0 debian"
    assert world.resolve("pure>=2", omit={"c"}) == {"pure": "2.0 host"}


def test_a_long_build_is_the_last_resort(world, monkeypatch):
    monkeypatch.setattr(sources_module, "LONG_BUILD_BYTES", 10)
    world.debian("numpy", "1.24")
    sdist(world.links, "numpy", "2.0")
    wheel(world.links, "lib", "2.0", ["numpy>=2"])
    wheel(world.links, "lib", "1.0", ["numpy"])
    assert world.resolve("lib") == {"lib": "1.0 wheel", "numpy": "1.24 debian"}
    assert world.resolve("lib>=2") == {"lib": "2.0 wheel", "numpy": "2.0 source"}
    assert world.resolve(inferred=["lib>=2"]) == {}
    assert "many minutes" in world.plan.left_out["lib"]


@pytest.mark.parametrize(("module", "expected"), [("_fast", "source"), ("a1__mypyc", "wheel")])
def test_an_optional_extension_is_built_only_if_that_is_quick(world, module, expected):
    install(world.site, "text", "1.0", tag=X86, files={f"{module}.abi3.so": b"\x7fELF"})
    wheel(world.links, "text", "1.0")
    sdist(world.links, "text", "1.0", files={"setup.py": "Extension('a', ['a.c'])", "a.c": ""})
    assert world.resolve("text") == {"text": f"1.0 {expected}"}


def test_an_optional_package_that_is_not_available_is_named_and_left_out(world):
    install(world.site, "runtime", "1.0", tag=X86)
    install(world.site, "user", "1.0", ["runtime"])
    install(world.site, "fine", "1.0")
    wheel(world.links, "runtime", "1.0", tag=X86)
    wheel(world.links, "runtime", "0.0.1")
    assert world.resolve(optional=["runtime", "user", "fine"]) == {"fine": "1.0 host"}
    assert sorted(world.plan.left_out) == ["runtime", "user"]
    assert "no s390x wheel for Python 3.14.0" in world.plan.left_out["runtime"]


@pytest.mark.parametrize(("depends", "expected"), [("libc6", "1.0 debian"), ("", "2.0 wheel")])
def test_what_debian_brings_along_is_used_unless_it_is_a_pure_fallback(world, depends, expected):
    install(world.site, "onnx", "2.0", ["protobuf"], tag=X86)
    install(world.site, "protobuf", "2.0", tag=X86)
    wheel(world.links, "protobuf", "2.0", tag=S390X)
    world.debian("onnx", "1.0", "libc6 (>= 2), python3-protobuf")
    world.debian("protobuf", "1.0", depends)
    assert world.resolve("onnx", "protobuf")["protobuf"] == expected
    assert world.resolve("onnx").get("protobuf") == (None if depends else expected)


def test_a_package_from_a_url_is_not_taken_from_debian(world):
    world.debian("private", "1.0")
    with pytest.raises(HostError, match="comes from a URL"):
        world.resolve("private", origins={"private": Origin()})


def test_constraints_and_requires_python_hold(world):
    install(world.site, "a", "3.0", python="<3.12")
    for version in ("1.0", "2.0", "2.5rc1"):
        wheel(world.links, "a", version)
    assert world.resolve("a") == {"a": "2.0 wheel"}
    assert world.resolve("a", constraints=[parse("a<2"), parse("b<2")]) == {"a": "1.0 wheel"}


def test_debians_package_must_hold_the_distribution(world):
    world.debian("pycryptodome", "3.20", holds="pycryptodomex")
    assert world.resolve("pycryptodomex") == {"pycryptodomex": "3.20 debian"}
    with pytest.raises(HostError, match="python3-pycryptodome, which seems another project"):
        world.resolve("pycryptodome")


def test_the_extras_of_debians_package_are_followed(world):
    world.debian("c", "1.0", requires=["brought", "plots; extra == 'draw'", "no; extra == 'x'"])
    wheel(world.links, "plots", "2.0")
    assert world.resolve("c[draw]") == {"c": "1.0 debian", "plots": "2.0 wheel"}


def test_what_a_lock_holds_only_in_part_is_left_out(world):
    install(world.site, "c", "1.0", tag=X86)
    world.debian("c", "1.0", "libc6, libatomic1")
    assert (world.resolve(inferred=["c"]), list(world.plan.left_out)) == ({}, ["c"])


def test_what_the_host_does_without_is_not_compiled(world):
    compiled = {"setup.py": "setup(ext_modules=[])"}
    for name in ("needed", "extra"):
        sdist(world.links, name, "1.0", files=compiled)
    sdist(world.links, "pure", "1.0")
    wheel(world.links, "user", "1.0", ["extra"])
    assert world.resolve("needed", spare=["extra", "user", "pure"]) == {
        "needed": "1.0 source",
        "pure": "1.0 source",
    }
    assert "so it is not compiled" in world.plan.left_out["user"]


@pytest.mark.parametrize(
    ("files", "debian", "expected"),
    [({}, "1.0", "source"), ({}, "2.0", "debian"), (RUST, "1.0", "wheel")],
)
def test_what_the_host_has_compiled_is_compiled_if_that_is_quick(world, files, debian, expected):
    install(world.site, "c", "2.0", tag=X86)
    world.debian("c", debian)
    wheel(world.links, "c", "2.0")
    sdist(world.links, "c", "2.0", files=files)
    assert world.resolve("c") == {"c": f"2.0 {expected}"}


@pytest.mark.parametrize(("python", "expected"), [("3.13.2", "wheel"), ("3.15.0", "debian")])
def test_debians_package_must_be_built_for_a_chosen_python(world, python, expected):
    world.python = python
    world.suite.append(Package("python3", "3.14.7-3", "s390x", "a.deb", "00", 0))
    world.debian("c", "1.0", "python3 (<< 3.16), python3 (>= 3.14~), python3:any, libc6")
    wheel(world.links, "c", "1.0", tag=S390X)
    wheel(world.links, "c", "2.0", tag=X86)
    assert world.resolve("c") == {"c": f"1.0 {expected}"}


def test_a_missing_dependency_is_named_with_the_package_that_needs_it(world):
    wheel(world.links, "z", "1", ["absent"])
    with pytest.raises(HostError, match="absent, which z 1 needs, is not available"):
        world.resolve("z")


def test_uv_settles_a_conflict_between_the_newest_versions(world):
    wheel(world.links, "a", "2", ["c>=2"])
    wheel(world.links, "a", "1", ["c", "app>=5", "heavy", "old-friend"])
    wheel(world.links, "b", "1", ["c<2"])
    for version in "12":
        wheel(world.links, "c", version)
    install(world.site, "old-friend", "1")
    wheel(world.links, "old-friend", "1")
    local = {"app": ProjectMetadata(world.folder, "app", "0")}
    assert world.resolve("app", "a", "b", local=local, omit={"heavy"}) == {
        "app": "0 local",
        "a": "1 wheel",
        "b": "1 wheel",
        "c": "1 wheel",
        "old-friend": "1 host",
    }
    with pytest.raises(HostError, match=r"c>=2, which a 2 needs, conflicts with the other"):
        world.resolve("a>=2", "b")


def test_a_listed_tool_is_debians_before_it_takes_a_long_build(world):
    install(world.site, "fuzzer", "2.0", tag=X86)
    world.debian("fuzzer", "1.0", "")
    sdist(world.links, "fuzzer", "2.0", files=RUST)
    assert world.resolve(optional=["fuzzer==2.0"]) == {"fuzzer": "1.0 debian"}
    assert world.resolve(optional=["fuzzer==2.0"], chosen={"fuzzer"}) == {"fuzzer": "2.0 source"}
    assert world.plan.left_out == {}


def test_an_installed_project_gets_the_hosts_packages_and_no_others(world, public):
    requires = ["old>=2", "lacking", "mainframe; platform_machine == 's390x'"]
    pyproject = f"project = {{name = 'app', version = '1', dependencies = {requires}}}"
    files = {"pyproject.toml": f"{pyproject}\ndependency-groups.test = ['optional']"}
    files["test_a.py"] = "import optional"
    public.offer(
        *(wheel(world.folder, n, "2") for n in ("old", "lacking", "mainframe", "optional"))
    )
    public.offer(wheel(world.folder, "fast", "1", tag=S390X), sdist(world.folder, "slow", "1"))
    install(world.site, "old", "1")
    declared = dict.fromkeys(["old", "lacking", "mainframe", "optional"], "2 wheel")
    assert world.project(files) == {"app": "1 local", **declared}

    for name, tag in {"app": PURE, "plugin": PURE, "fast": X86, "slow": X86}.items():
        install(world.site, name, "1", tag=tag)
    assert world.project(files) == {
        "app": "1 local",
        "old": "1 host",
        "mainframe": "2 wheel",
        "plugin": "1 host",
        "fast": "1 wheel",
    }
    assert (world.plan.unused, list(world.plan.left_out)) == (["fast", "plugin"], [])


def test_notes_are_cut_short_and_name_only_what_is_imported(world):
    names = [f"p{number}" for number in range(9)]
    picks = {name: Pick(name, "1", "wheel") for name in names}
    plan = PackagePlan(picks, {"cuda-runtime": "no wheel", "tensors": "no wheel"})
    host = HostPackages([], TARGET.python)
    short, whole = differences(plan, host, TARGET, {"tensors"}), differences(plan, host, TARGET)
    assert short[0].endswith("p5 1, and 3 more (-v lists them)") and whole[0].endswith("p8 1")
    assert [line.split()[0] for line in short[1:]] == ["tensors"]
    assert [line.split()[0] for line in whole[1:]] == ["cuda-runtime", "tensors"]


def test_the_failed_build_of_a_dependency_is_quoted(world):
    sdist(world.links, "c", "1")
    world.resolve("c")
    planner = Planner(
        Settings(cache_dir=world.cache), TARGET, "image", world.sources.host, world.store
    )
    planner.sources = world.sources

    def build(plan):
        raise BuildError("c", "its build failed", "It said: c.c:1: error: why")

    with pytest.raises(HostError, match=r"c is not available.*its build failed.*error: why"):
        planner.carry_out(Needs([parse("c")]), build)
