# The library that the agent carries inside itself and preloads into perf. It runs in perf, so it
# is never built with sanitizers.

$(GENERATED)/perf-preload.so: agent/record/preload/main.c lib/base/resident.h
	@mkdir -p $(@D)
	@echo "cc   $<"
	@$(CC) $(SOURCE_FLAGS) $(WARNINGS) -O2 -s -shared -fPIC -nostartfiles \
		-Wl,-z,noexecstack,-z,max-page-size=65536,-z,noseparate-code,-z,norelro $< -o $@

$(BUILD)/obj/agent/record/preload.o: $(GENERATED)/perf-preload.so
