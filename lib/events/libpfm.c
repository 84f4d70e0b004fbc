#include "events/libpfm.h"

#include <dlfcn.h>
#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>

#include "base/mem.h"

#define SONAME "libpfm.so.4"
// clang-format off
#define EACH_FUNCTION(X) \
	X(initialize) X(terminate) X(strerror) X(get_os_event_encoding) X(get_pmu_info) \
	X(get_event_info) X(get_event_next) X(get_event_attr_info)
// clang-format on

struct libpfm {
	void *library;
#define DECLARE(name) __typeof__(pfm_##name) *(name);
	EACH_FUNCTION(DECLARE)
};

struct libpfm *libpfm_open(struct error *err)
{
	struct libpfm pfm = { dlopen(SONAME, RTLD_NOW | RTLD_LOCAL) };
	bool whole = pfm.library;
#define FIND(name) whole = whole && (pfm.name = dlsym(pfm.library, "pfm_" #name));
	EACH_FUNCTION(FIND)
	int code = whole ? pfm.initialize() : PFM_SUCCESS;
	if (whole && code == PFM_SUCCESS)
		return mem_copy(&pfm, sizeof(pfm));
	error_format(err, ENOENT, "the CPU vendors' names need libpfm4: %s",
		     whole ? pfm.strerror(code) : dlerror());
	if (pfm.library)
		dlclose(pfm.library);
	return NULL;
}

void libpfm_close(struct libpfm *pfm)
{
	if (!pfm)
		return;
	pfm->terminate();
	dlclose(pfm->library);
	free(pfm);
}

bool libpfm_encode(struct libpfm *pfm, const char *name, struct event_code *out, struct error *err)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t argument = { .attr = &attr, .size = sizeof(argument) };
	int code = pfm->get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT,
					      &argument);
	if (code != PFM_SUCCESS)
		return error_set(err, code == PFM_ERR_NOTFOUND ? ENOENT : EINVAL, "%s",
				 pfm->strerror(code));
	*out = (struct event_code){ attr.type,		attr.config,	      attr.config1,
				    !attr.exclude_user, !attr.exclude_kernel, attr.precise_ip };
	return true;
}

static void list_event(struct libpfm *pfm, int index, const char *model, event_visit *visit,
		       void *context)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	if (pfm->get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
		return;
	visit(context, &(struct event_name){ event.name, model, event.desc ? event.desc : "" });
	for (int i = 0; i < event.nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof(mask) };
		if (pfm->get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
		    mask.type != PFM_ATTR_UMASK)
			continue;
		SCOPED(mem_release) char *name = mem_printf("%s:%s", event.name, mask.name);
		visit(context, &(struct event_name){ name, model, mask.desc ? mask.desc : "" });
	}
}

// Events outside the cores cannot be sampled.
void libpfm_list(struct libpfm *pfm, event_visit *visit, void *context)
{
	for (int id = 0; id < PFM_PMU_MAX + 1024; id++) { // A newer library has more models.
		pfm_pmu_info_t model = { .size = sizeof(model) };
		if (pfm->get_pmu_info(id, &model) != PFM_SUCCESS || !model.is_present ||
		    model.type != PFM_PMU_TYPE_CORE)
			continue;
		for (int i = model.first_event; i >= 0; i = pfm->get_event_next(i))
			list_event(pfm, i, model.name, visit, context);
	}
}
