# Your own python3. It is asked from outside the checkout, where pyenv would insist on the benchmarks' .python-version.
PYTHON ?= $(shell cd / && python3 -c 'import sys; print(sys.executable)')
VENV ?= .venv
# A Study's `python` must be the one that has the example's libraries.
IN_VENV := PATH="$(abspath $(VENV))/bin:$$PATH"
PYTEST := $(IN_VENV) pytest -n 4 --dist loadgroup --no-loadscope-reorder
NODE_MODULES := web/node_modules/.package-lock.json
# A little of every part, with no server, browser or torch.
QUICK_TESTS := tests/spec tests/importers tests/engine/test_trials.py tests/engine/test_snapshot.py tests/operator/controller \
	tests/sidecar/output tests/sidecar/stores tests/sidecar/test_uploads.py tests/sidecar/trial/test_client.py \
	tests/test_generated.py tests/schedulers/test_pruning.py tests/analysis/test_history.py tests/local/test_run.py \
	-m "not cluster and not redis and not object_store" -k "not every_algorithm"

.PHONY: demo test test-all test-quick lint docs generate

demo: $(VENV)/installed-demo
	$(IN_VENV) tunefork run examples/digits/study.yaml

test: $(VENV)/installed-test $(VENV)/installed-trainers
	$(PYTEST) -m "not extended" $(PYTEST_ARGS)

test-all: $(VENV)/installed-test $(VENV)/installed-trainers
	$(PYTEST) $(PYTEST_ARGS)

test-quick: $(VENV)/installed-test
	$(PYTEST) $(QUICK_TESTS) $(PYTEST_ARGS)

lint: $(VENV)/installed-lint $(NODE_MODULES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	npm --prefix web run --silent lint

# --strict fails the build on a broken link or anchor.
docs: $(VENV)/installed-docs
	$(VENV)/bin/zensical build --clean --strict

generate: $(VENV)/installed-lint $(NODE_MODULES)
	$(VENV)/bin/python -m tunefork.generate
	npm --prefix web run --silent build

# Only `lint` and `generate` need Node.js.
$(NODE_MODULES): web/package.json web/package-lock.json
	cd web && npm ci

# pip is the last thing that venv writes, so a failed attempt is tried again.
$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit( \
		"Tunefork needs Python 3.14 or later, not %d.%d. Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.15" \
		% sys.version_info[:2])'
	$(PYTHON) -m venv $(VENV)

# Python compiles the few modules that are imported, which is quicker than compiling all of torch.
$(VENV)/installed-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --no-compile -e '.[$*]'
	@touch $@
