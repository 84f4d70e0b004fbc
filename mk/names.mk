# What lib/symbols links beyond the rest, and the program through which the tests question it.

LIBS += -ldeflate

$(BUILD)/drivers/names: $(BUILD)/obj/tests/drivers/names.o $(BUILD)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

test-programs: $(BUILD)/drivers/names

.PHONY: bench-names
bench-names: $(BUILD)/drivers/names
	@$(SYSTEM_PYTHON) tools/bench/big_binary.py --driver $<
