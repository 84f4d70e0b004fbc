# `perfsnap hook` as a program of its own. It starts the agent that is beside it.

cli: $(BUILD)/bin/perfsnap-hook

$(BUILD)/bin/perfsnap-hook: $(BUILD)/obj/tools/cli/hook/main.o $(BUILD)/cli.a $(BUILD)/lib.a
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBS) -o $@
