# Fuzzing. `make test` replays each target's seeds under the sanitizers. `make fuzz` runs libFuzzer
# on each of FUZZ for FUZZ_SECONDS, keeping what it finds in build/fuzz.

FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ ?= $(FUZZ_NAMES)
FUZZ_SECONDS ?= 300
FUZZ_BUILD := build/fuzz
FUZZ_PARTS = $(BUILD)/agent.a $(BUILD)/cli.a $(BUILD)/collector.a $(BUILD)/lib.a

.PHONY: fuzz fuzz-programs

$(BUILD)/replay/%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/replay.o $(FUZZ_PARTS)
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

test-programs: $(addprefix $(BUILD)/replay/,$(FUZZ_NAMES))

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(FUZZ_PARTS)
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

fuzz-programs: $(addprefix $(BUILD)/fuzzers/,$(FUZZ))

fuzz: test-setup
	@$(MAKE) -j$(JOBS) SANITIZE=1 BUILD=$(FUZZ_BUILD) CC=clang \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' fuzz-programs
	@printf '%s\n' $(FUZZ) | xargs -P$(JOBS) -n1 scripts/fuzz.sh $(FUZZ_BUILD) $(FUZZ_SECONDS)
