name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      matrix:
        buildkit: ["1", "0"] # 0 is the classic builder, which Compose uses without buildx
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt --editable '.[dev]'
      - run: pytest tests/monitoring/test_smoke.py
        env:
          DRIFTLINE_SMOKE: "1"
          DOCKER_BUILDKIT: ${{ matrix.buildkit }}
