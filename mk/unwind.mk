# The program that finds the rules for the stacks that tests/unwind captures.

$(BUILD)/unit/resolve: $(BUILD)/obj/tests/unwind/resolve.o $(BUILD)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

test-programs: $(BUILD)/unit/resolve
