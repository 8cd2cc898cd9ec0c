PYTHON ?= python3
# For benchmark peers that have no build for Python 3.15.
PEER_PYTHON ?= python3.14
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.base
	$(BIN)/steadyarm audit examples/headlines.csv --horizon 30000

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench .venv/peers
	$(BIN)/python benchmarks/agent.py .venv/peers/bin/python
	$(BIN)/python benchmarks/contextual.py .venv/peers/bin/python
	for name in simulation contextual_simulation attacks commands audit compilation breadth runtime_checks reading inspection evaluation auction auction_fraud auction_strategies service traffic verdict; do \
		$(BIN)/python benchmarks/$$name.py || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/peers: | $(BIN)/python
	$(PEER_PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet "pymab>=2" vowpalwabbit || { rm -r $@; exit 1; }

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
