# Needs only Python 3.11 or later. Each target makes the environment that it needs.
PYTHON ?= python3
RUN := .venv
DEV := .venv-dev

.PHONY: run test lint check-install chromium clean

# make run ARGS="model.onnx --port 9000"
run: $(RUN)/.ready
	$(RUN)/bin/passlens $(ARGS)

# make test ARGS="-k fuse"
test: $(DEV)/.ready chromium
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(DEV)/bin/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(DEV)/.ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy --strict
	$(DEV)/bin/lint-imports

check-install:
	PYTHON=$(PYTHON) sh .ci/check-install

chromium: $(DEV)/.ready
	@sh .ci/ensure-chromium $(DEV)/bin/playwright

clean:
	rm -rf $(RUN) $(DEV) build dist *.egg-info

$(DEV)/.ready: EXTRAS := [dev]
$(RUN)/.ready $(DEV)/.ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "passlens needs Python 3.11 or later; try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS)'
	@touch $@
