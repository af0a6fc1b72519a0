PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin
INSTALL := -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs test-peers bench bench-long

demo: .venv/installed
	$(BIN)/rfrig demo

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadscope --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/installed
	$(BIN)/mkdocs build

test-peers: .venv-peers/installed
	$(PEERS)/pytest -m peers

bench: .venv-peers/installed
	$(PEERS)/python -m tools.benchmarks

bench-long: .venv-peers/installed
	$(PEERS)/python -m tools.benchmarks --long

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable ".[train,onnx,cluster,dev]"
	touch $@

# aniposelib and mediapipe bring a second OpenCV wheel, which overwrites the first: keep one.
.venv-peers/installed: setup.cfg constraints.txt tools/benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/python $(INSTALL) --editable ".[train,onnx,cluster,dev,anipose,mediapipe]" \
		--requirement tools/benchmarks/requirements.txt
	$(PEERS)/python -m pip uninstall --quiet --yes opencv-contrib-python
	$(PEERS)/python $(INSTALL) --force-reinstall --no-deps opencv-python-headless
	touch $@
