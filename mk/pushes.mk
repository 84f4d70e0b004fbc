# For tools/bench/beside_pyroscope.py: it turns snapshots into requests for Pyroscope.

$(BUILD)/perfsnap-pushes: $(call objects,tools/bench/pushes.c) $(BUILD)/agent.a $(BUILD)/lib.a
	@$(LINK) $^ $(LIBS) -o $@
simulator: $(BUILD)/perfsnap-pushes
