name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  linux:
    name: Lint and tests on Linux
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - &checkout
        uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with:
          persist-credentials: false
      - &python
        uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
      - run: bash .ci/run

  # The other tests need gcc or a Linux engine.
  windows:
    name: Tests on Windows
    runs-on: windows-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - *checkout
      - *python
      - run: python -m pip install -e ".[test]"
      - run: python -m pytest --slow tests/executors/test_windows.py
      - run: python -m pytest tests/config tests/plan tests/run/test_merge.py
      - uses: ./
        with:
          arguments: plan forks

  kernels:
    name: Kernels
    uses: ./.github/workflows/build.yml
    permissions:
      contents: read
      actions: read # the last good run
      pull-requests: write # the comment
    with:
      matrix: matrices/default.yaml

  preflight:
    name: Kernels
    if: github.event_name == 'pull_request'
    uses: ./.github/workflows/preflight.yml
    permissions:
      contents: read
      actions: read # the last good run
    with:
      matrix: matrices/default.yaml
      allow-incomplete: true # the job above builds them anyway
