# Benchmarks. docs/benchmarks.md has their method and their figures.

.PHONY: bench bench-budget bench-off-cpu bench-triggers

bench:
	@scripts/setup.sh build run stacks
	@$(MAKE) -j$(JOBS) cli
	@$(SYSTEM_PYTHON) tools/bench/convert.py $(ARGS)
	@$(MAKE) bench-triggers
	@$(MAKE) bench-off-cpu
	@$(MAKE) bench-gpu ARGS=

bench-budget: test-setup
	@$(MAKE) -j$(JOBS) all
	@$(SYSTEM_PYTHON) tools/bench/budget.py --build $(BUILD)

bench-off-cpu: test-setup
	@$(MAKE) -j$(JOBS) agent cli
	@PYTHONPATH=tests $(VENV)/bin/python tools/bench/off_cpu.py

bench-triggers:
	@scripts/setup.sh build web run
	@$(MAKE) -j$(JOBS) all
	@$(SYSTEM_PYTHON) tools/bench/triggers.py --build $(BUILD)
