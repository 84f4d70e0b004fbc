#include "bpf/load.h"

#include <errno.h>
#include <stdio.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"

// The verifier's reasons come this way too, as one long text.
static PRINTF(2, 0) int log_libbpf(enum libbpf_print_level level, const char *format,
				   va_list arguments)
{
	SCOPED(mem_release) char *text = NULL;
	if (level == LIBBPF_DEBUG || vasprintf(&text, format, arguments) < 0)
		return 0;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			log_debug("%s", line);
	return 0;
}

static int prepare_map(struct bpf_map *map, const struct settings *settings,
		       const struct bpf_object *shared)
{
	const char *name = bpf_map__name(map);
	if (strcmp(name, SETTINGS_SECTION) == 0)
		return bpf_map__set_initial_value(map, settings, sizeof(*settings));
	if (strcmp(name, "drafts") == 0) {
		int cpus = libbpf_num_possible_cpus();
		return cpus < 0 ? cpus : bpf_map__set_max_entries(map, (uint32_t)cpus);
	}
	const struct bpf_map *same = shared && !bpf_map__is_internal(map)
					     ? bpf_object__find_map_by_name(shared, name)
					     : NULL;
	return same ? bpf_map__reuse_fd(map, bpf_map__fd(same)) : 0;
}

struct bpf_object *load_open(const void *image, size_t size, const struct settings *settings,
			     const struct bpf_object *shared, struct error *err)
{
	libbpf_set_print(log_libbpf);
	struct bpf_object_open_opts options = { sizeof(options), .object_name = "perfsnap" };
	struct bpf_object *object = bpf_object__open_mem(image, size, &options);
	int code = object ? 0 : errno;
	for (struct bpf_map *map = NULL; !code && (map = bpf_object__next_map(object, map));)
		code = -prepare_map(map, settings, shared);
	if (!code)
		return object;
	bpf_object__close(object);
	error_format(err, code, "prepare the BPF program: %s", strerror(code));
	return NULL;
}

bool load_finish(struct bpf_object *object, struct error *err)
{
	int code = -bpf_object__load(object);
	if (!code)
		return true;
	bpf_object__close(object);
	if (code == EPERM)
		return error_set(err, code,
				 "BPF is not permitted: it needs CAP_BPF and CAP_PERFMON, and a "
				 "seccomp profile that allows it");
	if (code == ENOSYS)
		return error_set(err, code, "this kernel has no BPF, or seccomp hides it");
	if (access(KERNEL_TYPES, R_OK) < 0)
		return error_set(err, code, "BPF needs the kernel's types, " KERNEL_TYPES ": %m");
	return error_set(err, code,
			 "the kernel refused the BPF program (%s): it needs Linux 5.17, without "
			 "lockdown=confidentiality",
			 strerror(code));
}
