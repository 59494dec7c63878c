BIN := .venv/bin
PYTHON ?= python3
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
CONDA_PACKAGES := $(patsubst %,'%',$(shell sed -n 's/^. conda: //p' constraints.txt))
ISAAC_TORCH ?= pytorch=2.13.0=cpu_generic*
OTHER_PROGRAMS := gazebo or isaac or ros or prometheus
IN_PARALLEL := --numprocesses 2 --dist loadfile

.PHONY: demo env isaac test test-integration test-all lint

demo: env
	PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/demo.sh

test: env
	$(BIN)/pytest -m "not ($(OTHER_PROGRAMS) or alone or slow)" $(IN_PARALLEL)

test-integration: env
	$(BIN)/pytest -m "($(OTHER_PROGRAMS)) and not (alone or slow)" $(IN_PARALLEL)
	$(BIN)/pytest -m "alone and not slow"

test-all: test test-integration
	$(BIN)/pytest -m slow

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

env: .venv/.installed

.venv/.installed: constraints.txt pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(BIN)/pip:
ifneq ($(CONDA),)
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.venv" --override-channels --channel conda-forge $(CONDA_PACKAGES)
else
	$(PYTHON) -m venv .venv
	@echo "Native simulator only. For Gazebo, put micromamba, mamba or conda on the PATH, delete .venv and run make env."
endif

isaac: .venv-isaac/.installed

.venv-isaac/.installed: sim_workers/deploy/isaac-requirements.txt | .venv-isaac/bin/pip
	.venv-isaac/bin/python -m pip install --quiet --requirement $<
	.venv-isaac/bin/python -m pip install --quiet --no-deps isaaclab==3.0.0
	touch $@

.venv-isaac/bin/pip:
ifneq ($(CONDA),)
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.venv-isaac" --override-channels --channel conda-forge python=3.12 pip numpy '$(ISAAC_TORCH)'
else
	python3.12 -m venv .venv-isaac
endif
