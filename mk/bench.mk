# Benchmarks. docs/benchmarks.md has their method and their figures.

.PHONY: bench bench-budget bench-triggers

bench:
	@scripts/setup.sh build run stacks
	@$(MAKE) -j$(JOBS) cli
	@$(SYSTEM_PYTHON) tools/bench/convert.py $(ARGS)
	@$(MAKE) bench-triggers

bench-budget: test-setup
	@$(MAKE) -j$(JOBS) all
	@$(SYSTEM_PYTHON) tools/bench/budget.py --build $(BUILD)

bench-triggers:
	@scripts/setup.sh build web run
	@$(MAKE) -j$(JOBS) all
	@$(SYSTEM_PYTHON) tools/bench/triggers.py --build $(BUILD)
