BIN := .venv/bin
UV := .uv/bin/uv
# Make's own environment need not activate the virtual environment.
export PATH := $(CURDIR)/$(BIN):$(PATH)

# The installations and the type checker wait for different things.
MAKEFLAGS += --jobs=3

.PHONY: setup demo test compiled-tests lint lint-python bench docs pins previews

# Compiled here, since every Pulumi operation imports this code in several processes.
setup: .venv/installed
	$(BIN)/python -m compileall -q app components lastknown
	$(BIN)/lastknown sandbox install

demo: setup
	$(BIN)/lastknown demo

# More workers than cores: much of the time goes on waiting for the sandbox.
test: setup lint compiled-tests
	$(BIN)/pytest --numprocesses 8 --dist loadgroup --no-loadscope-reorder

# Once, or each worker would compile them all. The real run reports any error.
compiled-tests: .venv/installed
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --collect-only -qq >/dev/null || true

# The sandbox's own Node comes first, where it had to install one.
lint node_modules/.installed: export PATH := $(or $(LASTKNOWN_TOOLS),$(CURDIR)/.venv/lastknown-tools)/node/bin:$(PATH)
lint: lint-python node_modules/.installed
	node_modules/.bin/eslint benchmarks lastknown tests
	node_modules/.bin/tsc

lint-python: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup node_modules/.installed
	$(BIN)/python -m benchmarks

docs: .venv/installed
	$(BIN)/python -m tests.support.configuration_page

# Record anew what Pulumi says of the edits that the tests of `review` read.
previews: setup
	$(BIN)/python -m tests.support.recorded_previews

# Recompile the pinned requirements after editing pyproject.toml. `make pins FLAGS=--upgrade` moves the pins.
COMPILE = $(UV) pip compile --quiet --python-version 3.13 --no-annotate --custom-compile-command "make pins" $(FLAGS)
pins: $(UV)
	echo "--editable ." | $(COMPILE) --universal - --output-file requirements.txt
	grep == requirements.txt | $(COMPILE) --universal --group dev --constraints - --output-file requirements-dev.txt
	grep == requirements.txt | $(COMPILE) --python-platform linux --group app --constraints - --output-file app/requirements.txt

$(UV):
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv

# conda-forge's Python 3.13 where micromamba can get it: it is built with optimisations, and so a quarter faster than
# pyenv's. Otherwise an installed one (pyenv hides it unless asked), or else uv fetches its own.
CONDA_PYTHON := .uv/python/bin/python3.13
INSTALLED_PYTHON = $(shell PYENV_VERSION=3.13 python3.13 -c 'import sys; print(sys.executable)' 2>/dev/null || echo 3.13)
PYTHON = $(if $(shell test -x $(CONDA_PYTHON) && echo yes),$(CONDA_PYTHON),$(INSTALLED_PYTHON))
.uv/python: | $(UV)
	! command -v micromamba || micromamba create --yes --quiet --prefix $(CURDIR)/$@ --override-channels --channel conda-forge python=3.13

# Of the provider's 200 services, only those that we import are compiled. The others take longer than all the rest.
PROVIDER := .venv/lib/python3.13/site-packages/pulumi_azure_native
SERVICES = $(sort $(shell grep -rh --include=*.py '^from pulumi_azure_native import' components | cut -d' ' -f4- | tr -d ,))
.venv/installed: pyproject.toml requirements.txt requirements-dev.txt | $(UV) .uv/python
	$(UV) venv --quiet --allow-existing --python "$(PYTHON)" .venv
	$(UV) pip install --quiet --python .venv -r requirements.txt -r requirements-dev.txt
	$(BIN)/python -m compileall -q -j0 -x pulumi_azure_native .venv/lib
	$(BIN)/python -m compileall -q -j0 -l $(PROVIDER) $(addprefix $(PROVIDER)/,config $(SERVICES))
	touch $@

# Update the lock with `npm install --engine-strict --omit-lockfile-registry-resolved` on Node 20, so that it suits
# that version and any registry. ESLint 10.10 and later depend on packages that ask for Node 22.
node_modules/.installed: package.json package-lock.json | $(if $(shell command -v npm),,.venv/installed)
	command -v npm >/dev/null || $(BIN)/lastknown sandbox install
	npm ci --ignore-scripts --no-audit --no-fund
	touch $@
