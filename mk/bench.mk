# Benchmarks. docs/benchmarks.md has their method and their figures.

.PHONY: bench bench-budget

bench:
	@scripts/setup.sh build run stacks
	@$(MAKE) -j$(JOBS) cli
	@$(SYSTEM_PYTHON) tools/bench/convert.py $(ARGS)

bench-budget: test-setup
	@$(MAKE) -j$(JOBS) all
	@$(SYSTEM_PYTHON) tools/bench/budget.py --build $(BUILD)
