# The fleet simulator, and the collector's benchmark. docs/benchmarks.md has the method.

.PHONY: simulator bench-fleet

$(BUILD)/perfsnap-simulator: $(call objects,$(wildcard tools/bench/simulator/*.c)) \
		$(BUILD)/collector.a $(BUILD)/lib.a
	@$(LINK) $^ $(LIBS) -o $@
simulator: $(BUILD)/perfsnap-simulator

bench-fleet: clickhouse-setup
	@scripts/setup.sh stacks
	@$(MAKE) -j$(JOBS) all simulator
	@TEST_BUILD=$(BUILD) PYTHONPATH=tests $(VENV)/bin/python tools/bench/collector.py $(ARGS)
