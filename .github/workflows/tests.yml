name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
  # Debian, PyPI and the runners change even when endian does not.
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

concurrency:
  group: tests-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # On the oldest host Python, and on the newest.
  everything:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.x"]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      # In a folder, because the corpus goes beside the checkout.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: endian
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: endian/pyproject.toml
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: shared/corpus
          key: corpus-${{ hashFiles('endian/tests/corpus.tsv') }}
      - name: Allow user namespaces, so that every backend is tested
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
        working-directory: endian

  # The plugin uses some of pytest's private names, so find out early when one changes.
  pytest-pre-release:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.x"
      - run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo apt-get update -qq && sudo apt-get install -qq -y skopeo umoci
      - run: python -m pip install --editable '.[test]'
      - run: python -m pip install --pre --upgrade pytest pytest-xdist pluggy
      - run: python -m pytest -n auto tests/qemu

  # The action as its users have it: with its cache, and without user namespaces.
  action:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install --editable '.[test]'
      - uses: ./
        with:
          args: tests/core
          install: "false"
