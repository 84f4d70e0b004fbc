# Formatters, linters and type checkers. FILES narrows the C that is checked.

FILES ?= $(sort $(shell find agent examples include lib tests tools -name node_modules -prune -o \
	\( -name '*.[ch]' -o -name '*.cc' \) -print))

# How far the analyzer explores each function. Its own default, 225000, takes ten times as long.
ANALYZER_NODES ?= 20000

tidy = printf '%s\n' $(1) | xargs -r -P$(JOBS) -I{} sh -c \
	'out=$$(clang-tidy --quiet "$$@" 2>&1) || { echo "$$out"; exit 1; }' - {} -- \
	$(2) -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

.PHONY: lint lint-c lint-python lint-web format

lint: tools-setup
	@$(MAKE) lint-c lint-python lint-web

lint-c: $(PROTO_SOURCES)
	@clang-format --dry-run --Werror $(FILES)
	@$(call tidy,$(filter-out %.bpf.c,$(filter %.c,$(FILES))),$(SOURCE_FLAGS) -Iinclude $(WARNINGS))
	@$(call tidy,$(filter %.bpf.c,$(FILES)),$(BPF_FLAGS))

lint-python: $(VENV)/ready
	@$(VENV)/bin/ruff format --check --quiet .
	@$(VENV)/bin/ruff check --quiet .
	@$(VENV)/bin/mypy --no-error-summary

format: $(VENV)/ready
	@clang-format -i $(FILES)
	@$(VENV)/bin/ruff format --quiet .
