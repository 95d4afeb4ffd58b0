PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# The tests that take seconds: no training, no browser and few subprocesses.
QUICK_TESTS := $(addprefix tests/, code_analysis compatibility core/statistics corpus guardrails identity leaks \
	stores text agents/test_agent.py agents/test_loop.py agents/test_memory.py cli/test_options.py \
	models/test_chat.py models/test_engine.py models/test_parsing.py training/test_losses.py \
	workflows/audit/test_audit.py workflows/erasure/record workflows/erasure/scan workflows/vet)

.PHONY: test test-quick demo lint install

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-quick: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile $(QUICK_TESTS)

demo: $(INSTALLED)
	@# Whatever the verdict, the demo has run if it wrote its report.
	out=runs/demo-$$(date +%Y%m%d-%H%M%S); $(BIN)/unknow demo --out $$out || test -f $$out/report.html

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

$(INSTALLED): .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@
