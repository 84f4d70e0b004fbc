# Formatters, linters and type checkers. FILES narrows the C that is checked.

FILES ?= $(sort $(shell find agent lib tests tools -name node_modules -prune -o \
	\( -name '*.[ch]' -o -name '*.cc' \) -print))

# How far the analyzer explores each function. Its own default, 225000, takes five times as long.
ANALYZER_NODES ?= 40000

.PHONY: lint lint-c lint-python lint-web format

lint: test-setup
	@$(MAKE) lint-c lint-python lint-web

lint-c: $(PROTO_SOURCES)
	@clang-format --dry-run --Werror $(FILES)
	@printf '%s\n' $(filter %.c,$(FILES)) | xargs -r -P$(JOBS) -I{} sh -c \
		'out=$$(clang-tidy --quiet "$$@" 2>&1) || { echo "$$out"; exit 1; }' - {} -- \
		$(SOURCE_FLAGS) $(WARNINGS) -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

lint-python: $(VENV)/ready
	@$(VENV)/bin/ruff format --check --quiet .
	@$(VENV)/bin/ruff check --quiet .
	@$(VENV)/bin/mypy --no-error-summary

format: $(VENV)/ready
	@clang-format -i $(FILES)
	@$(VENV)/bin/ruff format --quiet .
