# make bench compares perfsnap with its peers, and draws a plot: see docs/performance.md. It needs
# root. ROWS chooses among the comparisons, and OTEL, INFERNO, SAMPLY and PYROSCOPE give the peers'
# programs. ARGS go to each row's script. docs/benchmarks.md has the other targets.

ROWS ?= overhead throughput convert big_host upload_bytes beside_pyroscope
RESULTS := $(BUILD)/bench.jsonl

peer = $(if $(2),--$(1) '$(abspath $(2))')
overhead_flags = $(call peer,otel,$(OTEL)) $(call peer,inferno,$(INFERNO))
convert_flags = --perfsnap $(BUILD)/bin/perfsnap $(call peer,inferno,$(INFERNO)) \
	$(call peer,samply,$(SAMPLY))
big_host_flags = --replay $(BUILD)/perfsnap-replay
beside_pyroscope_flags = $(call peer,pyroscope,$(PYROSCOPE))

.PHONY: bench bench-budget bench-off-cpu bench-triggers

$(VENV)/bench-ready: tools/bench/requirements.txt $(VENV)/ready
	@echo "setup: installing $< into $(VENV)"
	@$(VENV)/bin/pip install -q --disable-pip-version-check -r $<
	@touch $@

# A missed target stops no other row, and fails the whole at the end.
bench: tools-setup
	@scripts/setup.sh stacks
	@$(MAKE) -j$(JOBS) all simulator replay $(VENV)/bench-ready
	@: >$(RESULTS)
	@export BENCH_RESULTS=$(abspath $(RESULTS)) TEST_BUILD=$(BUILD) PYTHONPATH=tests; failed=; \
	$(foreach row,$(ROWS),unshare --mount $(VENV)/bin/python tools/bench/$(row).py \
		$($(row)_flags) $(ARGS) || failed="$$failed $(row)";) \
	$(VENV)/bin/python tools/bench/plot.py $(RESULTS) $(BUILD)/bench.png; \
	test -z "$$failed" || { echo "a target was missed, or a run failed, in:$$failed" >&2; exit 1; }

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
