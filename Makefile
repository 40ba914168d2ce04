# Needs only Python 3.11 or later, and for `make lint` Node 20 or later.
# Each target makes the environment that it needs.
PYTHON ?= python3
RUN := .venv
DEV := .venv-dev
ADAPTERS := .venv-adapters
FRAMEWORKS := .venv-frameworks
EXPORT := .venv-export
CORPUS ?= corpus

.PHONY: run test test-adapters lint lint-js docs corpus check-corpus benchmark fuzz check-install chromium clean

# make run ARGS="model.onnx --port 9000"
run: $(RUN)/.ready
	$(RUN)/bin/passlens $(ARGS)

# make test ARGS="-k fuse"
test: $(DEV)/.ready chromium
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
		$(DEV)/bin/pytest -n auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder $(ARGS)

# The tests that need other frameworks and a C++ compiler. On Linux, PyPI's torch is a CUDA build of several GB, so
# you may want PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu.
test-adapters: $(ADAPTERS)/.ready $(FRAMEWORKS)/.ready
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= XDG_CACHE_HOME=$(CURDIR)/$(ADAPTERS)/cache \
		FRAMEWORKS_PYTHON=$(CURDIR)/$(FRAMEWORKS)/bin/python $(ADAPTERS)/bin/pytest tests/frameworks $(ARGS)

lint: $(DEV)/.ready lint-js
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy --strict
	$(DEV)/bin/lint-imports

# Biome (format, rules, layers and import cycles), tsc, and the scripts' unit tests.
lint-js: node_modules/.ready
	npm run --silent lint
	npm test --silent

docs: $(DEV)/.ready
	$(DEV)/bin/python docs/reference.py

# The long runs. Exporting the corpus needs PyTorch, and downloads six models.
corpus: $(CORPUS)/smollm2.onnx
$(CORPUS)/smollm2.onnx:
	$(PYTHON) -m venv $(EXPORT)
	$(EXPORT)/bin/python -m pip install --quiet torch==2.13.0 transformers onnx onnxscript
	$(EXPORT)/bin/python benchmarks/make_corpus.py $(CORPUS)

check-corpus: $(DEV)/.ready corpus
	$(DEV)/bin/python -m benchmarks.correctness.corpus $(CORPUS)/*.onnx $(ARGS)

benchmark: $(DEV)/.ready corpus
	$(DEV)/bin/python -m benchmarks.speed.peers $(CORPUS) $(ARGS)

fuzz: $(DEV)/.ready
	$(DEV)/bin/python -m benchmarks.correctness.fuzz $(ARGS)
	$(DEV)/bin/python -m benchmarks.correctness.random_graphs

check-install:
	PYTHON=$(PYTHON) sh .ci/check-install

chromium: $(DEV)/.ready
	@sh .ci/ensure-chromium $(DEV)/bin/playwright

clean:
	rm -rf $(RUN) $(DEV) $(ADAPTERS) $(FRAMEWORKS) $(EXPORT) node_modules build dist *.egg-info

node_modules/.ready: package.json package-lock.json
	@command -v npm >/dev/null || { echo "make lint needs Node 20 or later, with npm." >&2; exit 1; }
	npm ci --no-audit --no-fund
	@touch $@

# It has no passlens, and the tests reach it with --python. OpenCV 4 is the oracle for Caffe.
$(FRAMEWORKS)/.ready: TENSORFLOW := $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),tensorflow-cpu,tensorflow)
$(FRAMEWORKS)/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		jax==0.10.2 '$(TENSORFLOW)==2.22.*' 'tf2onnx==1.17.*' 'opencv-python-headless==4.*'
	@touch $@

$(DEV)/.ready: EXTRAS := [dev]
$(ADAPTERS)/.ready: EXTRAS := [torch]
$(ADAPTERS)/.ready: MORE := torch==2.13.0 pytest pytest-xdist
$(RUN)/.ready $(DEV)/.ready $(ADAPTERS)/.ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "passlens needs Python 3.11 or later; try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS)' $(MORE)
	@touch $@
