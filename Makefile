# ARGS goes to Snakemake, pytest or the benchmarks, for example: make figures ARGS="--config seed=1"
PYTHON ?= python3
BIN := .venv/bin
RUN := $(BIN)/interpolab run
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint envs/all.txt

.PHONY: figures paper extensions quick report check accept test lint benchmark docs pins
.NOTPARALLEL:

figures: .venv/core
	$(RUN) $(ARGS)

paper: .venv/core
	$(RUN) --preset paper $(ARGS)

extensions: .venv/core
	$(RUN) extensions $(ARGS)

quick: .venv/core
	$(RUN) --preset quick $(ARGS)

report: .venv/core
	$(RUN) --report results/report.html $(ARGS)

check accept: .venv/core
	$(RUN) $@ --preset quick $(ARGS)

test: .venv/dev .venv/neural-tangents .venv/tfds
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow/rules

benchmark: .venv/benchmark .venv/neural-tangents $(if $(filter cuda,$(ARGS)),.venv/cuda)
	$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/dev
	$(BIN)/python docs/generate.py

pins: .venv/dev
	$(BIN)/python envs/pin.py $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit("interpolab needs Python 3.11 or newer; set PYTHON" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint envs/all.txt uv

# Every job starts a Python, so bytecode is compiled once, here.
.venv/core: pyproject.toml envs/all.txt | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable '.[excel]'
	@$(BIN)/python -m compileall -q workflow/interpolab
	@touch $@

# pandas imports pyarrow once that is there, so it is compiled too.
.venv/dev: .venv/core
	$(INSTALL) --compile-bytecode --editable '.[dev]'
	@touch $@

.venv/neural-tangents .venv/tfds .venv/benchmark: .venv/core
	$(INSTALL) --editable '.[$(@F)]'
	@touch $@

# The GPU benchmark's reference needs the CUDA plug-in of the pinned JAX.
.venv/cuda: .venv/core
	$(INSTALL) --editable '.[cuda]' 'jax[cuda12]'
	@touch $@
