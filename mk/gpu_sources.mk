# make check-nvidia      compare the NVIDIA source with nvidia-smi, on a machine with a GPU
# make rocprofiler-sdk   the plug-in, which `make agent` also builds where ROCM_PATH has its headers
# make bench-drm         the cost of finding DRM clients among many processes. It needs root.

ROCM_PATH ?= /opt/rocm
SDK_PLUGIN ?= $(BUILD)/lib/perfsnap/rocprofiler-sdk.so
SDK_SOURCES := plugins/rocprofiler-sdk/sdk.c lib/base/error.c lib/base/mem.c \
	$(addprefix agent/gpu/rocprofiler/,catalog.c counters.c names.c)

.PHONY: check-nvidia rocprofiler-sdk bench-drm

check-nvidia:
	@python3 tools/bench/check_nvidia.py $(ARGS)

rocprofiler-sdk: $(SDK_PLUGIN)

# Without -Werror, so that a ROCm which deprecates a name does not stop the agent's build.
$(SDK_PLUGIN): $(SDK_SOURCES) $(wildcard agent/gpu/rocprofiler/*.h plugins/rocprofiler-sdk/*.h) \
		include/perfsnap/plugin.h
	@test -e $(ROCM_PATH)/include/rocprofiler-sdk/device_counting_service.h || { echo \
		"$(ROCM_PATH) has no rocprofiler-sdk of ROCm 6.4 or later: set ROCM_PATH" >&2; exit 1; }
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $(SOURCE_FLAGS) $(filter-out -Werror,$(WARNINGS)) -isystem $(ROCM_PATH)/include \
		-shared -fPIC -fvisibility=hidden $(SDK_SOURCES) -o $@ -Wl,-z,defs \
		-L$(ROCM_PATH)/lib -Wl,-rpath,$(abspath $(ROCM_PATH))/lib \
		-lrocprofiler-sdk -lhsa-runtime64

ifneq ($(wildcard $(ROCM_PATH)/include/rocprofiler-sdk/device_counting_service.h),)
agent: rocprofiler-sdk
endif

$(BUILD)/drivers/gpu_source: $(BUILD)/obj/tests/drivers/gpu_source.o $(BUILD)/agent.a $(BUILD)/lib.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

test-programs: $(BUILD)/drivers/gpu_source

bench-drm: $(BUILD)/drivers/gpu_source
	@unshare --pid --fork --mount-proc $(SYSTEM_PYTHON) tools/bench/drm_cost.py $< $(ARGS)

lint-c: SOURCE_FLAGS += $(addprefix -isystem ,$(wildcard build/runtimes/nvml13/targets/*/include))
