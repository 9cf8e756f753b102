name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make test
      - run: make lint
      - run: make check
      - run: make test ARGS="-m real_data"
        env:
          INTERPOLAB_DATA: data
      - name: Keep the figures that failed the check
        if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: quick-figures-${{ matrix.python }}
          path: results/quick/figures
