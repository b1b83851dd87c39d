# Needs only Python 3.11 or later. Everything is installed into .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
RUN := .venv/$(BIN)
INSTALL := $(RUN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint wheel docs bench accuracy

demo: .venv/.base
	$(RUN)/konomi compare demo

# The second run has Numba check every index, which kernels otherwise never do.
test: .venv/.dev
	$(RUN)/pytest -q -n auto --dist loadfile
	NUMBA_BOUNDSCHECK=1 $(RUN)/pytest -q tests/kernels tests/models/test_contract.py

lint: .venv/.dev
	$(RUN)/ruff check .
	$(RUN)/ruff format --check .
	$(RUN)/mypy
	$(RUN)/lint-imports

# Build the wheel, and use it with no extras in an empty environment outside the checkout.
wheel: .venv/.dev
	set -e; root=$$PWD; place=$$(mktemp -d); trap 'rm -rf "$$place"' EXIT; \
	$(RUN)/python -m build --quiet --outdir "$$place"; cd "$$place"; $(PYTHON) -m venv env; \
	env/$(BIN)/python -m pip install --quiet --no-compile --constraint "$$root/constraints.txt" konomi-*.whl; \
	env/$(BIN)/konomi compare demo; \
	env/$(BIN)/konomi train demo --trials 0 --out model.konomi; \
	env/$(BIN)/konomi recommend model.konomi --user 1 --explain

docs: .venv/.base
	$(RUN)/python docs/reference.py

# Jobs on the public logs need KONOMI_DATA, and the database's needs an address in KONOMI_POSTGRES.
bench: .venv/.dev .venv-peers/.ready $(if $(KONOMI_DATA),.venv-rectools/.ready .venv-catalogs/.ready)
	$(RUN)/python benchmarks/speed.py
	$(RUN)/python benchmarks/million.py
	$(RUN)/python benchmarks/serve.py
	$(if $(KONOMI_POSTGRES),@$(RUN)/python benchmarks/database.py "$$KONOMI_POSTGRES")
	$(if $(KONOMI_DATA),$(RUN)/python benchmarks/sasrec.py --peers .venv-rectools/$(BIN)/python)
	$(if $(KONOMI_DATA),$(RUN)/python benchmarks/catalogs.py --peers .venv-catalogs/$(BIN)/python)

accuracy: .venv/.dev .venv-peers/.ready
	$(RUN)/python benchmarks/records.py
	$(RUN)/python benchmarks/accuracy.py

.venv/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) --editable ".[dev,neural,text]"
	touch $@

.venv-%/.ready: benchmarks/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/$(BIN)/python -m pip install --quiet --requirement $<
	touch $@
