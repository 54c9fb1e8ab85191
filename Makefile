# The first Python that is new enough, unless you name one: make test PYTHON=python3.13
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)

# make test LOWEST=1 runs on the lowest version of each dependency that pyproject.toml declares.
VENV := .venv$(if $(LOWEST),-lowest)
PINS := $(if $(LOWEST),$(shell grep -oE '[][a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/'))
BIN := $(VENV)/bin
# make test UV=uv installs with uv, which is quicker.
INSTALL := $(if $(UV),$(UV) pip install --python $(BIN)/python,$(BIN)/python -m pip install --disable-pip-version-check) --quiet

# The demo must never touch a real store or relay, and must also run in a development container on a cloud host.
AMBIENT := $(filter CLOUDMAIL_% KUBERNETES_% CONTAINER_APP_% WEBSITE_% FUNCTIONS_%,$(.VARIABLES))
DEFAULTS_ONLY := env $(addprefix -u ,$(AMBIENT))

.PHONY: help demo console test lint chaos soak bench

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /make \1	/p' Makefile

demo: $(VENV)/installed ## Send a mail through the embedded store and the real dispatcher
	@id=$$($(DEFAULTS_ONLY) $(BIN)/cloudmail send --from "Demo <demo@example.com>" --to you@example.com \
		--subject "Hello from cloudmail" --text "This mail was stored, dispatched and delivered.") \
	&& $(DEFAULTS_ONLY) $(BIN)/cloudmail-dispatch --drain \
	&& test -f "sent-mail/$$id.eml" \
	&& printf '\nDelivered. Open sent-mail/%s.eml\n' "$$id"

console: $(VENV)/installed-web ## Open the web console on a demo store with a running worker; ARGS goes to the console
	@$(DEFAULTS_ONLY) $(BIN)/python -m demo $(ARGS)

test: $(VENV)/installed-dev ## Run the tests, which start their own servers; ARGS goes to pytest
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

lint: $(VENV)/installed-dev ## Check style, format, imports and types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

chaos: $(VENV)/installed-dev ## Kill dispatchers and break servers, then count lost and repeated mail
	$(BIN)/python -m tests.chaos $(ARGS)

soak: $(VENV)/installed-dev ## Send a million mails with every feature on and everything breaking, which takes an hour
	$(BIN)/python -m tests.soak $(ARGS)

bench: $(VENV)/installed-dev ## Measure cloudmail beside its peers
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(or $(PYTHON),$(error cloudmail needs Python 3.11 or later: install it, or name it with PYTHON=)) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing cloudmail into $(VENV)"
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-web: pyproject.toml | $(BIN)/pip
	@echo "Installing cloudmail and its web extra into $(VENV)"
	@$(INSTALL) --editable '.[web]'
	@touch $@ $(VENV)/installed

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	@echo "Installing cloudmail and its development tools into $(VENV)"
	@$(INSTALL) --editable '.[dev]' $(PINS:%='%')
	@touch $@ $(VENV)/installed $(VENV)/installed-web
