# Every target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
BUILT := $(VENV)/.built
export PATH := $(BIN):$(PATH)
KERNEL_TESTS := tests/test_kernel*.py

.PHONY: demo test lint benchmark sanitize plain clean

demo: $(BUILT)
	$(BIN)/python examples/demo.py

test: $(VENV)/.test
	$(BIN)/python -m pytest

lint: $(VENV)/.test $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint src/*.pyx src/*.pxd src/*.pxi
	$(BIN)/mypy

benchmark: $(VENV)/.bench
	$(BIN)/python -m gmmcore.benchmark

# The kernel tests with bounds checks, AddressSanitizer and UBSan (Linux, GCC).
sanitize: build/checked
	cd $< && ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(BIN)/python -m pytest --capture=sys $(KERNEL_TESTS)

# The kernel tests on the header's plain loops, which compilers without vector types use.
plain: build/plain
	cd $< && $(BIN)/python -m pytest $(KERNEL_TESTS)

clean:
	rm -rf $(VENV) build dist *.egg-info gmmcore/_kernels/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BUILT): setup.py pyproject.toml $(wildcard src/*) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# An extra's requirements, without building the kernels again.
$(VENV)/.test $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BUILT)
	$(BIN)/python -c "import tomllib; \
		print(*tomllib.load(open('$<', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	touch $@

.PHONY: build/checked build/plain
build/checked build/plain: build/%: $(VENV)/.test $(VENV)/.dev
	rm -rf $@ && mkdir -p $@
	cp -R src gmmcore tests setup.py pyproject.toml README.md LICENSE $@
	cd $@ && rm -f gmmcore/_kernels/*.so && GMMCORE_BUILD=$* $(BIN)/python setup.py --quiet build_ext --inplace
