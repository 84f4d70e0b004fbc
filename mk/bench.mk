# Benchmarks. docs/benchmarks.md has their method and their figures.

.PHONY: bench

bench:
	@scripts/setup.sh build run stacks
	@$(MAKE) -j$(JOBS) cli
	@$(SYSTEM_PYTHON) tools/bench/convert.py $(ARGS)
