name: Figures

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Commit the wheel, and interpolab's envs/all.txt as constraints.txt, so that no upgrade changes a figure.
      - run: pip install --constraint constraints.txt interpolab-*.whl
      - run: interpolab run check --configfile experiments.yaml
