ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN = .venv/Scripts
else
PYTHON ?= python3
BIN = .venv/bin
endif

# The recipes are valid in cmd as well as in sh: quoted programs, no `touch`, no variable before a command.
STAMP = "$(BIN)/python" -c "open('$@', 'w')"

.PHONY: demo test lint docs

demo: .venv/installed
	"$(BIN)/python" -m torchml demo

test: export OMP_NUM_THREADS = 1
test: .venv/installed-tools
	"$(BIN)/python" -m pytest -q -n auto --maxprocesses 4

lint: .venv/installed-tools
	"$(BIN)/python" -m ruff check .
	"$(BIN)/python" -m ruff format --check .
	"$(BIN)/python" -m mypy

docs: .venv/installed-docs
	"$(BIN)/python" -m pdoc --docformat google --template-directory docs/api --output-directory build/api torchml torchml.data torchml.learner

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install -q -e .
	$(STAMP)

.venv/installed-tools: .venv/installed
	"$(BIN)/python" -m pip install -q -e ".[test,lint]"
	$(STAMP)

.venv/installed-docs: .venv/installed
	"$(BIN)/python" -m pip install -q -e ".[docs]"
	$(STAMP)
