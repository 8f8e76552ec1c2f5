name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    name: ${{ matrix.endian }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        endian: [native, big]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install --editable '.[test]'
      - name: Allow user namespaces, so that every backend is tested
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - uses: ./
        with:
          endian: ${{ matrix.endian }}
          args: -n auto --junitxml=junit.xml
          install: "false"
        env:
          # With CI set, the tests insist on the corpus, which is not in this repository.
          CI: ""
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: junit-${{ matrix.endian }}
          path: junit.xml

  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install --editable '.[test,lint]'
      - run: ruff check
      - run: ruff format --check
      - run: mypy
