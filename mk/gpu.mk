# make bench-gpu: the cost of reading 8 GPUs. It needs root. ARGS go to tools/bench/gpu_cost.py.

.PHONY: bench-gpu

bench-gpu: test-setup
	@$(MAKE) -j$(JOBS) agent
	@PYTHONPATH=tests $(VENV)/bin/python tools/bench/gpu_cost.py $(ARGS)
