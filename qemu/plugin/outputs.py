"""The reports and caches that a session writes: which ones, and how two runs keep theirs apart."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from .protocol import Journal, SessionSpec
from .state import SPEC

# pytest's own keys, which hold node ids for `--lf`, `--nf` and `--sw`.
RUN_KEYS = ("cache/lastfailed", "cache/nodeids", "cache/stepwise")
# The options of pytest and its plugins that name a report, by their names in `config.option`.
_REPORT_FOLDERS = ("allure_report_dir", "basetemp")
# These plugins cannot add to a file, so under `both` the s390x run gets a file of its own.
_SINGLE_RUN_REPORTS = ("htmlpath", "json_report_file", "log_file")
# Under `big`, any other option with such a name counts too, if the user gave it.
_LIKE_A_REPORT = re.compile(r"report|xml|html|json|junit|csv|(^|_)log(_|$)|^debug$")


def before_plugins_start(options: Any, spec: SessionSpec) -> None:
    """Turn pytest-cov off except in the first session, since it would only slow the others."""
    if spec.output != "own" and hasattr(options, "no_cov"):
        options.no_cov = True


def separate(config: pytest.Config, journal: Journal) -> None:
    """Keep this session from erasing the reports of the native run."""
    option, spec = config.option, config.stash[SPEC]
    if spec.output == "own":
        return
    is_rerun = spec.only is not None
    option.xmlpath, option.cacheclear, option.no_cov = None, False, True
    if getattr(option, "report_log", None):
        option.report_log = str(journal.report_log)
    if config.pluginmanager.has_plugin("logging"):
        option.log_file = option.log_file or config.getini("log_file")
    for name in _SINGLE_RUN_REPORTS:
        if value := getattr(option, name, None):
            path = Path(value)
            own = journal.folder / path.name if is_rerun else path.with_stem(f"{path.stem}.s390x")
            setattr(option, name, value if path.parent == Path("/dev") else str(own))
    if is_rerun:
        # In pytest's usual place, reruns would push out the failure's own `tmp_path`.
        option.basetemp = str(journal.folder / "tmp")
    elif getattr(option, "basetemp", None):
        Path(option.basetemp).mkdir(parents=True, exist_ok=True)
        option.basetemp = str(Path(option.basetemp, "s390x"))


def separate_cache(config: pytest.Config) -> None:
    """Give tests a cache of this machine's own, or a native value would pass for s390x's."""
    spec, cache = config.stash[SPEC], config.cache
    get, store, mkdir, own = cache.get, cache.set, cache.mkdir, f"endian-{spec.machine}"

    def get_own(key: str, default: object) -> object:
        if key not in RUN_KEYS:
            return get(f"{own}/{key}", default)
        return get(key, default) if spec.cache is None else spec.cache.get(key, default)

    def store_own(key: str, value: object) -> None:
        if key not in RUN_KEYS:
            store(f"{own}/{key}", value)
        elif spec.cache is None:  # Otherwise, the engine stores the results of both runs.
            store(key, value)

    vars(cache).update(get=get_own, set=store_own, mkdir=lambda name: mkdir(f"{own}-{name}"))


def cache_folder(config: pytest.Config) -> Path | None:
    if not hasattr(config, "cache"):
        return None
    return config.rootpath / Path(os.path.expandvars(config.getini("cache_dir"))).expanduser()


def requested(config: pytest.Config) -> list[str]:
    """What the user asked this session to write. A folder ends with a slash."""
    option, here = config.option, config.invocation_params.dir
    named = {name: value for name, value in vars(option).items() if isinstance(value, str | Path)}
    files = [named[name] for name in _SINGLE_RUN_REPORTS if name in named]
    if config.stash[SPEC].output == "own":
        words = [*map(str, config.invocation_params.args), *config.getini("addopts")]
        given = " ".join([*words, os.environ.get("PYTEST_ADDOPTS", "")])
        files += [v for name, v in named.items() if _LIKE_A_REPORT.search(name) and str(v) in given]
        if getattr(option, "store_durations", False):  # This is pytest-split's.
            files.append(option.durations_path)
    folders = [named[name] for name in _REPORT_FOLDERS if name in named]
    if option.endian_baseline_update:
        files.append((here / option.endian_baseline).resolve())
    if config.pluginmanager.has_plugin("logging"):
        files.append(config.getini("log_file"))
    if "htmlpath" in named:
        folders.append(Path(named["htmlpath"]).with_name("assets"))
    if cache := cache_folder(config):
        folders.append(cache)
    coverage = list(_coverage_reports(option))

    def absolute(path: str | Path) -> str:
        return os.path.normpath(here / Path(os.path.expandvars(path)).expanduser())

    found = [absolute(file) for file in (*files, *coverage) if file]
    return found + [f"{absolute(folder)}/" for folder in (*folders, *coverage)]


def _coverage_reports(option: Any) -> Iterator[str]:
    if not getattr(option, "cov_source", None) or option.no_cov or "coverage" not in sys.modules:
        return
    coverage = sys.modules["coverage"].Coverage.current()
    if coverage is not None:
        yield os.environ.get("COVERAGE_FILE") or coverage.get_option("run:data_file")
        for name in ("html:directory", "xml:output", "json:output", "lcov:output"):
            yield coverage.get_option(name)
    yield from filter(None, dict(option.cov_report or {}).values())
