# The diff's false alarms and finds, on real recordings. docs/diff.md has the figures.

.PHONY: bench-diff

bench-diff:
	@scripts/setup.sh build run
	@$(MAKE) -j$(JOBS) cli
	@$(SYSTEM_PYTHON) tools/bench/diff.py $(ARGS)
