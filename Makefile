PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PROTOS := $(wildcard proto/stretto_proto/v1/*.proto)
PROTOC = PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I proto $(PROTOS) \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1)

.PHONY: setup demo cluster test check format proto bench

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Stretto needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

demo: setup
	@$(BIN)/python examples/title_setup/demo.py

cluster: setup
	@PYTHONPATH=deploy $(BIN)/python -m local_cluster $(OPTIONS)

test: setup
	$(BIN)/pytest -n 4 --dist loadgroup -m 'not alone'
	$(BIN)/pytest -m alone

check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint proto
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(call PROTOC,$$fresh) && \
		diff -r -x '*.proto' -x '__*' "$$fresh/stretto_proto/v1" proto/stretto_proto/v1 || \
		{ echo 'The generated gRPC code is stale. Run: make proto'; exit 1; }

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

proto: setup
	$(call PROTOC,proto)

bench: setup
	loadtests/install-peers
	$(BIN)/python loadtests/bench.py
