PYTHON ?= python3
BIN := .venv/bin
# The GPU code is tested on PyTorch's CPU device.
TORCH ?= torch==2.13.0

.PHONY: demo test lint benchmark accuracy study

demo: .venv/.package
	$(BIN)/echokern simulate lorenz63 --steps 2000 --output demo.csv
	$(BIN)/echokern forecast demo.csv --horizon 200 --output demo.forecast.csv --plot demo.png
	@echo "The forecast is in demo.forecast.csv, and drawn in demo.png."

# The test processes already fill the cores.
test: .venv/.test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/.peers
	$(BIN)/python -m benchmarks.engine $(ARGS)

accuracy: .venv/.accuracy
	$(BIN)/python -m benchmarks.$(NAME) $(ARGS)

study: .venv/.package
	$(BIN)/python -m studies $(NAME) --output results/$(NAME) $(ARGS)

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/.accuracy: .venv/.test  # resdag needs PyTorch

.venv/.test: .venv/.package
	$(BIN)/python -m pip install -q --group test $(TORCH)
	@touch $@

.venv/.lint .venv/.peers .venv/.accuracy: .venv/.%: .venv/.package
	$(BIN)/python -m pip install -q --group $*
	@touch $@
