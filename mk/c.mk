# Compiles the C. SANITIZE=1 builds with ASan and UBSan, into a folder of its own.

ifeq ($(SANITIZE),1)
BUILD ?= build/sanitized
CFLAGS ?= -O1 -g1
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
else
BUILD ?= build
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
endif

GENERATED := build/gen
WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-missing-field-initializers -Werror
SOURCE_FLAGS := -std=gnu17 -D_GNU_SOURCE -DPERFSNAP_VERSION='"$(VERSION)"' -Ilib -I. \
	-isystem $(GENERATED) $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CFLAGS) $(SANITIZERS) -pthread -MD -MP \
	-fno-omit-frame-pointer -fstack-protector-strong -ffunction-sections -fdata-sections
LINK = $(CC) $(CFLAGS) $(SANITIZERS) -pthread -Wl,--as-needed,--gc-sections,-z,relro,-z,now \
	$(LDFLAGS)
LIBS := -lprotobuf-c -lzstd -lz -llzma -lxxhash -ldw -lelf -liberty -lseccomp -ljansson -lcurl \
	-lmicrohttpd -lgnutls -lsqlite3 -lpcre2-8 -lbpf -lm

sources = $(sort $(shell find $(1) -name '*.c' ! -name main.c ! -name '*.bpf.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

PROTO_SOURCES := $(patsubst proto/%.proto,$(GENERATED)/%.pb-c.c,$(wildcard proto/*.proto))

$(GENERATED)/%.pb-c.c: proto/%.proto
	@mkdir -p $(@D)
	@protoc-c -Iproto --c_out=$(@D) $<

$(BUILD)/obj/%.o: %.c | $(PROTO_SOURCES)
	@mkdir -p $(@D)
	@echo "cc   $<"
	@$(COMPILE) -c $< -o $@

# All of a program but its main() is an archive, so that unit tests can link its parts.
$(BUILD)/lib.a: $(call objects,$(call sources,lib) $(PROTO_SOURCES))
$(BUILD)/agent.a: $(call objects,$(call sources,agent))
$(BUILD)/cli.a: $(call objects,$(call sources,tools/cli))
$(BUILD)/collector.a: $(call objects,$(call sources,tools/collector))
$(BUILD)/%.a:
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/bin/perfsnap-agent: $(BUILD)/obj/agent/main.o $(BUILD)/agent.a $(BUILD)/lib.a
$(BUILD)/bin/perfsnap: $(BUILD)/obj/tools/cli/main.o $(BUILD)/cli.a $(BUILD)/lib.a
$(BUILD)/bin/perfsnap-collector: $(BUILD)/obj/tools/collector/main.o $(BUILD)/collector.a \
	$(BUILD)/lib.a
$(addprefix $(BUILD)/bin/,perfsnap perfsnap-agent perfsnap-collector):
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBS) -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
