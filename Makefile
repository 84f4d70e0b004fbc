# make run     set up, build, and profile this machine
# make test    set up, build with sanitizers, and run the tests (ARGS go to pytest)
# make         build the three programs into build/bin; `make agent` needs no Node
# make install into PREFIX (/usr/local); `make dist` leaves a package, a chart and images
# make lint    formatters, linters and type checkers; `make format` rewrites
# make bench   compare it with other profilers

VERSION := 0.1.0
MAKEFLAGS += --no-print-directory --no-builtin-rules
JOBS ?= $(shell nproc)
VENV := build/venv
.DELETE_ON_ERROR:
.SECONDARY:

.PHONY: all agent cli collector run clean
all: agent cli collector

include mk/c.mk
include $(filter-out mk/c.mk,$(sort $(wildcard mk/*.mk)))

agent: $(BUILD)/bin/perfsnap-agent
cli: $(BUILD)/bin/perfsnap
collector: $(BUILD)/bin/perfsnap-collector

run:
	@scripts/setup.sh build web run
	@$(MAKE) -j$(JOBS) all
	@exec scripts/run.sh $(BUILD)

clean:
	rm -rf build
