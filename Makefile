# `make demo`, `make test` and `make lint` each set up what they need: a Python environment (the
# active one, or else .venv), and backlit built and installed in it.

PYTHON ?= python3
VENV ?= $(or $(VIRTUAL_ENV),.venv)
BUILD ?= build/make
WERROR ?= OFF
PYTEST_FLAGS ?= -n auto --maxprocesses 8 --dist worksteal -m 'not slow'

# CUDA is compiled where there is a GPU to run it, and for that GPU only.
CUDA ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo AUTO || echo OFF)
CUDAARCHS ?= native

# The tests' processes share the cores and the GPU.
SHARING := OMP_WAIT_POLICY=passive XLA_PYTHON_CLIENT_PREALLOCATE=false

BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
export PATH := $(BIN):$(PATH)

.PHONY: demo test docs lint format install clean
.NOTPARALLEL:

demo: install
	$(BIN)/python -m backlit.demo

test: CPP_TESTS := ON
test: group-test install
	$(BIN)/ctest --test-dir $(BUILD) --output-on-failure --no-tests=error
	$(SHARING) $(BIN)/python -m pytest $(PYTEST_FLAGS)

docs: group-docs
	$(BIN)/mkdocs build

lint: group-lint
	scripts/lint

format: group-lint
	scripts/lint --fix

# Most of PyTorch is never imported, so it is not compiled to bytecode beforehand. The rest must
# be on first use, or every process would start seconds later.
unexport PYTHONDONTWRITEBYTECODE
install: group-build
	@echo "Building backlit (CUDA: $(CUDA)). The first time takes some minutes."
	$(PIP) install --no-compile --no-build-isolation . -C build-dir=$(BUILD) \
	  -C cmake.define.BACKLIT_CUDA=$(CUDA) -C 'cmake.define.CMAKE_CUDA_ARCHITECTURES=$(CUDAARCHS)' \
	  -C cmake.define.BACKLIT_TESTS=$(or $(CPP_TESTS),OFF) -C cmake.define.BACKLIT_WERROR=$(WERROR) \
	  -C cmake.define.BACKLIT_NATIVE=ON

# Installs one of pyproject.toml's dependency groups.
group-%: | $(BIN)/python
	$(PIP) install --quiet 'pip>=25.1'
	$(PIP) install --quiet --group $*

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

clean:
	rm -rf build dist out
