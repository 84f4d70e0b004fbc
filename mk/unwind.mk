# The program that finds the rules for the stacks that tests/unwind captures.

$(BUILD)/unit/resolve: $(BUILD)/obj/tests/unwind/resolve.o $(BUILD)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

test-programs: $(BUILD)/unit/resolve

.PHONY: test-arm64 bench-stacks

# Cross-builds the command-line tool against Debian's arm64 libraries, and runs the unwinder's
# tests with the table reader under qemu-user too. `make test` emulates only the walk.
ARM64 := build/arm64
ARM64_ROOT := $(abspath $(ARM64)/root)
ARM64_RUN := qemu-aarch64 -L $(ARM64_ROOT)

$(ARM64)/unpacked: scripts/packages/build.txt
	@scripts/unpack.sh $(ARM64_ROOT) arm64 $$(grep -o '^[a-z0-9+-]*-dev' $<) libcmocka-dev
	@touch $@

test-arm64: test-setup $(ARM64)/unpacked
	@$(MAKE) -j$(JOBS) BUILD=$(ARM64) CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)' \
		AR=aarch64-linux-gnu-ar cli $(ARM64)/unit/resolve $(ARM64)/unit/test_unwind
	@$(ARM64_RUN) $(ARM64)/unit/test_unwind
	@TEST_RESOLVE='$(ARM64_RUN) $(abspath $(ARM64))/unit/resolve' \
		$(VENV)/bin/pytest -m '' tests/e2e/test_unwind_steps.py $(ARGS)

bench-stacks:
	@scripts/setup.sh build run stacks
	@$(MAKE) -j$(JOBS) cli
	@$(SYSTEM_PYTHON) tools/bench/stacks.py $(ARGS)
