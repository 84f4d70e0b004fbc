# make bench-trace: the cost of a traced call. It needs root. ARGS go to tools/bench/trace_cost.py.

.PHONY: bench-trace

bench-trace: test-setup
	@$(MAKE) -j$(JOBS) agent cli
	@TEST_BUILD=$(BUILD) PYTHONPATH=tests $(VENV)/bin/python tools/bench/trace_cost.py $(ARGS)

$(BUILD)/drivers/exits: $(BUILD)/obj/tests/drivers/exits.o $(BUILD)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

test-programs: $(BUILD)/drivers/exits
