# make soak: the agent's memory, descriptors and threads over a long run and in a crowd. It needs
# root. ARGS go to tools/bench/soak.py.

.PHONY: soak

$(BUILD)/workloads/crowd: tests/workloads/crowd.c
	@mkdir -p $(@D)
	@echo "cc   $<"
	@$(CC) $(SOURCE_FLAGS) $(WARNINGS) -O2 -g -pthread $< -o $@

soak:
	@scripts/setup.sh build web run
	@$(MAKE) -j$(JOBS) agent collector $(BUILD)/workloads/crowd
	@$(SYSTEM_PYTHON) tools/bench/soak.py --build $(BUILD) $(ARGS)
