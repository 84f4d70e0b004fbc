# The program through which the tests ask lib/symbols about an ELF file.

$(BUILD)/drivers/names: $(BUILD)/obj/tests/drivers/names.o $(BUILD)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

test-programs: $(BUILD)/drivers/names
