# The BPF programs. Each lib/bpf/NAME.bpf.c becomes an object that lib/bpf/assist.h embeds.

BPF_CC ?= clang
BPF_ARCH := $(if $(filter aarch64%,$(shell $(CC) -dumpmachine 2>/dev/null)),arm64,x86)
BPF_OBJECTS := $(GENERATED)/bpf-$(BPF_ARCH)
BPF_SOURCES := $(wildcard lib/bpf/*.bpf.c)
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu17 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) -Ilib \
	-idirafter /usr/include/$(shell $(BPF_CC) -print-multiarch 2>/dev/null) \
	-Wall -Wextra -Wno-missing-field-initializers -Werror
SOURCE_FLAGS += -DBPF_OBJECTS='"$(BPF_OBJECTS)"'

# -g is needed for BTF. The DWARF that comes with it is not.
$(BPF_OBJECTS)/%.bpf.o: lib/bpf/%.bpf.c
	@mkdir -p $(@D)
	@echo "bpf  $<"
	@$(BPF_CC) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. -MD -MP -c $< -o $@
	@llvm-strip -g $@

$(call objects,$(call sources,lib/bpf)): $(BPF_SOURCES:lib/bpf/%.c=$(BPF_OBJECTS)/%.o)

-include $(wildcard $(BPF_OBJECTS)/*.d)

.PHONY: bench-bpf

bench-bpf:
	@scripts/setup.sh build run stacks
	@$(MAKE) -j$(JOBS) agent cli
	@$(SYSTEM_PYTHON) tools/bench/bpf.py --build $(BUILD) $(ARGS)
