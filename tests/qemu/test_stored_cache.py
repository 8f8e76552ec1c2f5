"""A cache as version 1 wrote it keeps opening, with no mirror. Add to these; change none."""

from endian.qemu.debian.download import Downloader
from endian.qemu.debian.index import Package
from endian.qemu.environment.records import read_record
from endian.qemu.environment.resolve.plan import PackagePlan
from endian.qemu.images.lookup import ensure
from endian.qemu.images.packages import PackageStore
from endian.qemu.images.request import ImageRequest
from endian.settings import Settings
from tests.qemu.environment.packages import write

IMAGE = """
    {"endian-image": 1, "suite": "forky", "architecture": "s390x", "host": "amd64",
     "python_version": "3.14", "requested": ["python3-numpy"], "requested_host": [],
     "packages": {"python3-numpy": "1:2.4.6+ds-1"}, "host_packages": {}}
"""
CONTENTS = """
    {"files": {"usr/bin/a": "3"}, "programs": ["usr/bin/a"], "folders": ["usr", "usr/bin"],
     "links": {"usr/bin/b": "a"}, "alternatives": {}}
"""
PLAN = """
    {"format": 1, "tried": "dcc06aeca0c19959", "plan": {"left_out": {}, "provisional": false,
     "picks": {"a": {"name": "a", "version": "1", "source": "wheel", "debian_package": null,
      "long_build": false, "link": {"url": "file:///a-1-py3-none-any.whl", "sha256": null,
       "requires_python": ">=3", "size": 9, "yanked": false}}}}}
"""


def cache_with(folder, files):
    write(folder / "store-1", files)
    return Settings(cache_dir=folder, mirror="file:///nowhere")


def test_a_request_finds_its_image(tmp_path):
    files = {
        "requests/forky-b679f8397400b3c8": "0123456789abcdef",
        "images/0123456789abcdef/image.json": IMAGE,
        "images/0123456789abcdef/root/etc/passwd": "",
    }
    image = ensure(cache_with(tmp_path, files), ImageRequest("s390x", "amd64", ("python3-numpy",)))
    assert (image.id, image.packages) == ("0123456789abcdef", {"python3-numpy": "1:2.4.6+ds-1"})


def test_an_unpacked_package_is_not_fetched_again(tmp_path):
    entry = f"packages/{'ab' * 16}-unpacked"
    settings = cache_with(tmp_path, {f"{entry}/contents.json": CONTENTS, f"{entry}/3": "program"})
    package = Package("a", "1", "s390x", "a.deb", "ab" * 32, 9)
    found = PackageStore(settings, Downloader([])).unpacked(package, lambda size: None)
    assert (found.folder / found.contents.files["usr/bin/a"]).read_text() == "program"
    assert found.contents.links == {"usr/bin/b": "a"}


def test_a_plan_is_read(tmp_path):
    record = read_record(write(tmp_path, {"plan.json": PLAN}) / "plan.json")
    [pick] = PackagePlan.from_json(record["plan"]).named("wheel")
    assert (pick.version, pick.link.filename) == ("1", "a-1-py3-none-any.whl")
