# Warm folding, and a host of 256 CPUs, replayed. docs/performance.md has the method.

.PHONY: replay bench-replay

$(BUILD)/perfsnap-replay: $(call objects,tools/bench/replay/main.c) $(BUILD)/lib.a
	@$(LINK) $^ $(LIBS) -o $@
replay: $(BUILD)/perfsnap-replay

bench-replay:
	@scripts/setup.sh build run stacks
	@$(MAKE) -j$(JOBS) replay
	@$(SYSTEM_PYTHON) tools/bench/big_host.py --replay $(BUILD)/perfsnap-replay $(ARGS)
