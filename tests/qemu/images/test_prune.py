import os
import time

import pytest

from endian.qemu import cache
from endian.qemu.engine.workspace import Workspace
from endian.qemu.images import ensure_image, prune
from endian.settings import load_settings

pytestmark = pytest.mark.endian("little")


def let_pass(settings, days):
    for path in settings.cache_dir.rglob(".*.seal"):
        os.utime(path, (time.time(), path.stat().st_mtime - days * 86400))


def entry(settings, name, size=1):
    folder = cache.store(settings) / "python/packages" / name
    return cache.publish_sealed(folder, lambda new: (new / "file").write_bytes(bytes(size)))


def test_what_no_run_used_goes_and_the_rest_still_works_offline(mirror, settings, cli):
    unused, wheel = ensure_image(settings, ["python3-onnx"]), entry(settings, "wheel")
    (cache.scratch(settings) / unused.id).mkdir(parents=True)
    used, kept = ensure_image(settings, ["python3-numpy"]), entry(settings, "kept")
    others = [settings.cache_dir / name for name in ("store-0", "store-99", "theirs")]
    for folder in (*others, cache.store(settings) / "indexes/bookworm-0"):
        folder.mkdir()
    let_pass(settings, 8)
    assert (ensure_image(settings, ["python3-numpy"]), entry(settings, "kept")) == (used, kept)

    assert cli("image", "prune").code == 0
    assert unused.root.exists() and [path.exists() for path in others] == [False, True, True]
    assert cli("image", "prune", "--days", "7").code == 0
    assert not any(p.exists() for p in (unused.root, cache.scratch(settings) / unused.id, wheel))
    assert kept.exists() and len(list(cache.store(settings).glob("indexes/[!.]*"))) == 1
    cache.discard(used.folder)
    mirror.requests.clear()
    assert (ensure_image(settings, ["python3-numpy"]), mirror.requests) == (used, [])
    ensure_image(settings, ["python3-onnx"])
    assert mirror.downloads() == ["python3-onnx_1.0-1_s390x.deb"]


def test_beyond_the_present_run_only_the_most_recent_entries_that_fit_stay(settings, monkeypatch):
    monkeypatch.setattr(prune, "_SPARE_BYTES", 250)
    entries = []
    for name in "abc":
        entries.append(entry(settings, name, 100))
        let_pass(settings, 1)
    entries.append(entry(settings, "present", 1000))
    prune.prune(settings, 30)
    assert [path.exists() for path in entries] == [False, True, True, True]


def test_a_copy_of_a_checkout_goes_when_no_run_has_used_it_or_holds_it(no_settings):
    settings = load_settings()
    (no_settings / ".env").write_text("private")
    workspaces = old, used_again, held = [Workspace(no_settings, settings) for _ in range(3)]
    for workspace in workspaces:
        workspace.update()
        for path in workspace.folder.iterdir():
            os.utime(path, (0, time.time() - 8 * 86400))
    (used_again.folder / "sessions").mkdir()
    old.close()
    used_again.close()
    prune.prune(settings, 7)
    held.close()
    assert [(each.copy / ".env").exists() for each in workspaces] == [False, True, True]


@pytest.mark.parametrize("days", ["-1", "nan", "soon"])
def test_a_bad_number_of_days_is_refused(no_settings, cli, days):
    assert cli("image", "prune", f"--days={days}").code == 2
