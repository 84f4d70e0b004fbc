# docs/java.md has this benchmark's method and its figures.

.PHONY: bench-java

bench-java: test-setup
	@$(MAKE) -j$(JOBS) cli
	@$(SYSTEM_PYTHON) tools/bench/java.py $(ARGS)
