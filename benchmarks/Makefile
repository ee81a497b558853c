# Run `make bench` in the checkout's root, which sets up .venv first. For example: make bench ARGS="status --rounds 1"
BIN := $(abspath ../.venv/bin)
TOOLS := ../.tools

.PHONY: bench

bench: $(TOOLS)/supervisord/installed $(TOOLS)/pm2/installed $(TOOLS)/pinned/installed
	@PYTHONPATH=../tests "$(BIN)/python" run.py $(ARGS)

$(TOOLS)/supervisord/installed: Makefile
	"$(BIN)/python" -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check supervisor==4.3.0 superlance==2.0.0
	touch $@

$(TOOLS)/pm2/installed: pm2/package.json | $(TOOLS)/pnpm/installed
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && PATH="$(BIN):$$PATH" ../pnpm/node_modules/.bin/pnpm install --reporter=silent --no-lockfile --node-linker=hoisted
	touch $@

# Shared with the tests. The pinned build's packages fill the large profile.
$(TOOLS)/pnpm/installed $(TOOLS)/pinned/installed:
	"$(MAKE)" -C .. $(@:../%=%)
