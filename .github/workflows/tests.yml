name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  everything:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      # In a folder, because the corpus goes beside the checkout.
      - uses: actions/checkout@v5
        with:
          path: endian
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: endian/pyproject.toml
      - uses: actions/cache@v4
        with:
          path: shared/corpus
          key: corpus-${{ hashFiles('endian/tests/corpus.tsv') }}
      - name: Allow user namespaces, so that every backend is tested
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
        working-directory: endian

  # The action as its users have it: with its cache, and without user namespaces.
  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install --editable '.[test]'
      - uses: ./
        with:
          endian: both
          args: tests/core
          install: "false"
