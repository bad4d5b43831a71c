NAME := my-plugin
EPILOGUE ?= epilogue
PYTHON ?= python3
# For a plugin that exports an inventory: epilogue:inventory/plugin-with-inventory@0.1.0
WORLD := plugin
COMPONENTIZE := VIRTUAL_ENV=.venv .venv/bin/componentize-py --quiet --wit-path wit --world $(WORLD)

# The build may read any file of the project, and not only its code.
EDITED := $(shell find . \( -name '.?*' -o -name __pycache__ -o -path ./cases -o -path ./rule.yaml \) -prune -o -type f -newer $(NAME).wasm -print 2>/dev/null)

.PHONY: test lint edited
.DELETE_ON_ERROR:

$(NAME).wasm: $(if $(EDITED),edited) .venv/installed .bindings
	$(COMPONENTIZE) componentize --python-path . --python-path sdk --output $@ app

test: $(NAME).wasm
	@command -v $(EPILOGUE) >/dev/null || { echo "epilogue is not on your PATH. Add it, or run: make test EPILOGUE=/path/to/epilogue" >&2; exit 1; }
	$(EPILOGUE) test .

lint: .venv/linters .bindings
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy

# The contract in Python, for editors and mypy.
.bindings: Makefile wit/plugin.wit .venv/installed
	rm -rf $@
	$(COMPONENTIZE) bindings $@

.venv/installed: requirements.txt
	@$(PYTHON) -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { echo "This plugin needs Python 3.11 or later with venv (python3-venv on Debian). To name one, run: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements.txt
	@touch $@

.venv/linters: requirements-lint.txt .venv/installed
	.venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements-lint.txt
	@touch $@
