# Each target sets up what it needs. Only Python 3.11 or later is assumed.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := "$(BIN)/pip" install --quiet --disable-pip-version-check
WITH_NODE := PATH="$(BIN):$$PATH"
# Most of a test's time is dsh booting, so one worker a core.
PYTEST := "$(BIN)/pytest" -n auto --maxprocesses 8 --dist loadgroup
BUILDS := .tools/pinned/installed .tools/drifted/installed .tools/wheel-0.1.5/installed

.PHONY: run test test-fast test-all test-compat lint generate bench

run: .venv/installed
	"$(BIN)/dshd" run $(ARGS)

test: .venv/installed-dev $(BUILDS)
	$(PYTEST) -m "not exhaustive" $(ARGS)

test-fast: .venv/installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-all: .venv/installed-dev $(BUILDS)
	$(PYTEST) $(ARGS)

# Every test that names no build runs on $(DSH), so ARGS can also name other tests, such as tests/live.
test-compat: .venv/installed-dev .tools/pinned/installed
	@test -n "$$DSHD_TEST_DSH" || { echo "usage: make test-compat DSH=COMMAND" >&2; exit 2; }
	$(PYTEST) $(or $(ARGS),tests/compat)
test-compat: export DSHD_TEST_DSH = $(DSH)

lint: .venv/installed-dev
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	$(WITH_NODE) pyright
	"$(BIN)/lint-imports"

generate: .venv/installed
	"$(BIN)/python" -P -m dshd.supervisor.reference

bench: .venv/installed-dev
	"$(MAKE)" -C benchmarks ARGS="$(ARGS)"

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --constraint constraints.txt --editable ".[dsh]"
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --constraint constraints.txt --editable ".[dsh,dev]"
	touch $@

# Other builds of dsh, to supervise and to upgrade from.
.tools/pnpm/installed: tests/builds/pnpm/package.json | .venv/installed-dev
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && $(WITH_NODE) npm install --silent --no-audit --no-fund
	touch $@

.tools/%/installed: tests/builds/%/package.json .tools/pnpm/installed
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && $(WITH_NODE) ../pnpm/node_modules/.bin/pnpm install --reporter=silent --no-lockfile --node-linker=hoisted
	touch $@

.tools/wheel-0.1.5/installed: | .venv/installed
	$(PIP) --target $(@D) deepseek-harness-runtime-bin==0.1.5rc1
	touch $@
