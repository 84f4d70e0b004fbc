# The servers that the ClickHouse engine is tested against. They are unpacked, never installed.

.PHONY: clickhouse-setup chdb-setup test-clickhouse

# ZooKeeper is for clusters.
build/runtimes/clickhouse/ready:
	@scripts/unpack.sh $(@D) $$(dpkg --print-architecture) clickhouse-server libzookeeper-java
	@touch $@

# A current engine, as a library. Only slow tests use it.
build/runtimes/chdb/ready:
	@echo "setup: installing chDB into $(@D)"
	@$(SYSTEM_PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install -q --disable-pip-version-check chdb==4.5.1 chdb-core==26.11.1
	@touch $@

$(BUILD)/clickhouse-engine: $(BUILD)/obj/tests/clickhouse/engine.o $(BUILD)/collector.a \
		$(BUILD)/lib.a
	@$(LINK) $^ $(LIBS) -lcmocka -o $@
test-programs: $(BUILD)/clickhouse-engine

clickhouse-setup: tools-setup
	@if command -v apt-get >/dev/null; then $(MAKE) build/runtimes/clickhouse/ready; fi
chdb-setup: build/runtimes/chdb/ready
test-setup: clickhouse-setup

test-clickhouse: chdb-setup
	@$(MAKE) test ARGS="-m 'not vm' tests/e2e/test_clickhouse*.py $(ARGS)"
