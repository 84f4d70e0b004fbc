# Python's frames. docs/python.md has the method and the figures.

.PHONY: bench-python

bench-python: test-setup
	@$(MAKE) -j$(JOBS) agent cli
	@$(SYSTEM_PYTHON) tools/bench/python_frames.py --build $(BUILD) $(ARGS)
