PYTHON ?= python3
# A Study's `python` must be the one that has the example's libraries.
IN_VENV := PATH="$(CURDIR)/.venv/bin:$$PATH"

.PHONY: demo test lint generate

demo: .venv/installed-demo
	$(IN_VENV) tunefork run examples/digits/study.yaml

test: .venv/installed-test .venv/installed-trainers
	$(IN_VENV) pytest -n 2 --dist loadgroup $(PYTEST_ARGS)

lint: .venv/installed-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

generate: .venv/installed-lint
	.venv/bin/python -m tunefork.generate

# pip is the last thing that venv writes, so a failed attempt is tried again.
.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
		"Tunefork needs Python 3.11 or later, not %d.%d. Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.13" \
		% sys.version_info[:2])'
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet -e '.[$*]'
	@touch $@
