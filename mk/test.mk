# Tests. pytest runs them all: the cmocka programs of tests/unit and the end-to-end suite.

SYSTEM_PYTHON := $(firstword $(wildcard /usr/bin/python3) python3)
UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNIT_PROGRAMS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(UNIT_SOURCES))
# Files of tests that run at once. Each agent sees the others' work too, so more gains little.
TEST_JOBS ?= 2

.PHONY: test test-slow tools-setup test-setup test-programs

$(VENV)/ready: tests/requirements.txt
	@echo "setup: installing $< into $(VENV)"
	@$(SYSTEM_PYTHON) -m venv $(VENV)
	@$(VENV)/bin/pip install -q --disable-pip-version-check -r $<
	@touch $@

$(BUILD)/unit-support.a: $(call objects,$(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c)))

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/unit-support.a $(BUILD)/agent.a \
		$(BUILD)/collector.a $(BUILD)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -lcmocka -o $@

test-programs: all $(UNIT_PROGRAMS)

tools-setup:
	@scripts/setup.sh build web run test
	@$(MAKE) $(VENV)/ready

test-setup: tools-setup
	@scripts/runtimes.sh

test: test-setup
	@$(MAKE) -j$(JOBS) all
	@$(MAKE) -j$(JOBS) SANITIZE=1 test-programs
	@$(VENV)/bin/pytest -n $(TEST_JOBS) --dist loadfile $(ARGS)

test-slow:
	@$(MAKE) test ARGS="-m slow $(ARGS)"
