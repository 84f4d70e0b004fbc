# The tests that run under QEMU, on Debian's own kernel.

.PHONY: test-vm

build/vm/vmlinuz: scripts/vm-kernel.sh
	@scripts/vm-kernel.sh $(@D)

test-vm: test-setup
	@scripts/setup.sh vm
	@$(MAKE) -j$(JOBS) all build/vm/vmlinuz
	@$(VENV)/bin/pytest -m vm $(ARGS)
