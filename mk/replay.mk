# Warm folding, and a host of 256 CPUs, replayed. docs/performance.md has the method.

.PHONY: replay

$(BUILD)/perfsnap-replay: $(call objects,tools/bench/replay/main.c) $(BUILD)/lib.a
	@$(LINK) $^ $(LIBS) -o $@
replay: $(BUILD)/perfsnap-replay
