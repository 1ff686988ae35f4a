name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.versions }} versions
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.12", versions: current }
          - { os: macos-latest, python: "3.12", versions: current }
          - { os: windows-latest, python: "3.12", versions: current }
          - { os: ubuntu-latest, python: "3.11", versions: lowest }
          - { os: ubuntu-latest, python: "3.14", versions: current } # the newest that both numba and Ray support
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep line endings as they are committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install OpenMP, which LightGBM needs
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: Install uv
        run: python -m pip install uv

      # With any other release of Ray than the one that may start locally, the tests that start it are skipped.
      - name: Install the current versions
        if: matrix.versions == 'current'
        run: |
          release=$(sed -n 's/^CHECKED_RELEASE = "\(.*\)"/\1/p' ensemble/scheduling/cluster/connection.py)
          uv pip install --system --editable ".[test]" "ray==$release.*"

      # The tools of the tests have no lower bounds, so they come second, and may not move what is installed.
      - name: Install the lowest versions that pyproject.toml allows
        if: matrix.versions == 'lowest'
        run: |
          uv pip compile --quiet --resolution lowest-direct pyproject.toml --output-file "$RUNNER_TEMP/lowest.txt"
          uv pip install --system --editable ".[test]" --constraint "$RUNNER_TEMP/lowest.txt"

      - name: Run the tests
        run: python -m pytest

  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install uv
      - run: uv pip install --system --editable ".[test,lint]"
      - run: ruff check .
      - run: ruff format --check .
      - run: mypy
      - run: lint-imports
