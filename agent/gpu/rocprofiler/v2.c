// The backend for rocprofiler's v2 interface. That library aborts on a name that it does not know,
// and gives zeros for counters that do not fit, so both are ruled out before it is asked.
#include "agent/gpu/rocprofiler/v2.h"

#include <dlfcn.h>
#include <errno.h>

#include "agent/gpu/rocprofiler/backend.h"
#include "base/text.h"

static struct {
	uint32_t (*hsa_init)(void);
	uint32_t (*hsa_iterate_agents)(uint32_t (*visit)(struct v2_handle, void *), void *data);
	uint32_t (*hsa_agent_get_info)(struct v2_handle agent, uint32_t key, void *value);
	int32_t (*initialize)(void);
	const char *(*error_str)(int32_t status);
	int32_t (*iterate_counters)(int (*visit)(struct v2_counter, const char *chip, uint32_t));
	int32_t (*session_create)(const char **names, uint64_t count, struct v2_handle *session,
				  int cpu, int gpu);
	int32_t (*session_start)(struct v2_handle session);
	int32_t (*session_poll)(struct v2_handle session, struct v2_value *values);
	int32_t (*session_stop)(struct v2_handle session);
} call;

static char chips[COUNTERS_MAX_UNITS][64]; // "gfx90a"

static bool check(int32_t status, const char *doing, struct error *err)
{
	if (!status)
		return true;
	const char *text = call.error_str(status);
	return error_set(err, EIO, "rocprofiler cannot %s: %.*s", doing, (int)strcspn(text, "\n"),
			 text);
}

#define FIND_HSA(name) (call.name = dlsym(library, #name))
#define FIND(name) (call.name = dlsym(library, "rocprofiler_" #name))
#define FIND_DEVICE(name) (call.name = dlsym(library, "rocprofiler_device_profiling_" #name))

// HSA's functions come from the runtime that the library itself is linked with.
static bool load(const char *path, struct error *err)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
	if (!library)
		return error_set(err, ENOENT, "%s", dlerror());
	if (FIND_HSA(hsa_init) && FIND_HSA(hsa_iterate_agents) && FIND_HSA(hsa_agent_get_info) &&
	    FIND(initialize) && FIND(error_str) && FIND(iterate_counters) &&
	    FIND_DEVICE(session_create) && FIND_DEVICE(session_start) &&
	    FIND_DEVICE(session_poll) && FIND_DEVICE(session_stop))
		return true;
	return error_set(err, ENOENT, "%s does not have rocprofiler's v2 interface", path);
}

static bool search(struct error *err)
{
	static const char *const paths[] = {
		"/opt/rocm/lib/librocprofiler64.so.2",
		"/opt/rocm/lib/librocprofiler64v2.so",
		"librocprofiler64.so.2",
		"librocprofiler64v2.so",
	};
	error_format(err, ENOENT,
		     "rocprofiler (librocprofiler64v2.so) is not installed, nor is the plug-in for "
		     "rocprofiler-sdk");
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct error attempt;
		if (load(paths[i], &attempt))
			return true;
		if (*paths[i] == '/' && access(paths[i], F_OK) == 0)
			*err = attempt;
	}
	return false;
}

struct found_units {
	struct counters_unit *items;
	uint32_t count;
};

static uint32_t note_agent(struct v2_handle agent, void *data)
{
	struct found_units *found = data;
	uint32_t type = 0, status = call.hsa_agent_get_info(agent, V2_AGENT_TYPE, &type);
	if (status || type != V2_TYPE_GPU || found->count == COUNTERS_MAX_UNITS)
		return status;
	char *chip = chips[found->count];
	struct counters_unit *unit = &found->items[found->count++];
	return call.hsa_agent_get_info(agent, V2_AGENT_NAME, chip) ?:
	       call.hsa_agent_get_info(agent, V2_AGENT_DOMAIN, &unit->domain) ?:
	       call.hsa_agent_get_info(agent, V2_AGENT_LOCATION, &unit->location);
}

static bool v2_open(const char *library, struct counters_unit units[COUNTERS_MAX_UNITS],
		    uint32_t *unit_count, struct error *err)
{
	if (!(library ? load(library, err) : search(err)))
		return false;
	// Without it, a runtime that knows of the SDK does not call on the older library.
	setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1", 1);
	struct found_units found = { units };
	uint32_t status = call.hsa_init() ?: call.hsa_iterate_agents(note_agent, &found);
	if (status)
		return error_set(err, EIO, COUNTERS_NO_RUNTIME, status);
	*unit_count = found.count;
	return check(call.initialize(), "start", err);
}

// The library's callback takes no argument of ours.
static struct listing {
	const char *chip;
	struct counter_catalog exact, family;
} listing;

// A chip that the library does not know has the counters of its family, "gfx9". The number that
// comes with the name is not the runtime's.
static int note_counter(struct v2_counter info, const char *chip, uint32_t number)
{
	(void)number;
	if (!text_starts_with(listing.chip, chip))
		return 1;
	bool exact = strlen(chip) == strcspn(listing.chip, ":");
	struct counter *counter = counter_catalog_add(exact ? &listing.exact : &listing.family,
						      info.name, info.block, info.formula);
	if (counter && !info.formula) {
		counter->block_registers = info.block_registers;
		counter->needs_index = info.instances > 1;
	}
	return 1;
}

static bool v2_list(uint32_t unit, struct counter_catalog *catalog, struct error *err)
{
	listing = (struct listing){ chips[unit] };
	int32_t status = call.iterate_counters(note_counter);
	bool exact = listing.exact.counters.count;
	*catalog = exact ? listing.exact : listing.family;
	counter_catalog_deinit(exact ? &listing.family : &listing.exact);
	listing = (struct listing){ 0 };
	return check(status, "list the counters", err);
}

static bool v2_fits(uint32_t unit, const struct counter_catalog *catalog,
		    const struct counters_set *set)
{
	(void)unit;
	counter_list registers = { 0 };
	for (uint32_t i = 0; i < set->count; i++)
		counter_catalog_examine(catalog, set->members[i], &registers);
	bool fits = true;
	vec_each(one, &registers) {
		uint32_t in_block = 0;
		vec_each(other, &registers)
			in_block += strcmp((*one)->block, (*other)->block) == 0;
		fits &= in_block <= (*one)->block_registers;
	}
	vec_free(&registers);
	return fits;
}

// Sessions are kept for good, since destroying one frees none of its buffers.
static bool v2_create(uint32_t unit, struct counters_set *set, struct error *err)
{
	const char *names[COUNTERS_MAX];
	for (uint32_t i = 0; i < set->count; i++)
		names[i] = set->members[i]->name;
	struct v2_handle session = { 0 };
	int32_t status = call.session_create(names, set->count, &session, 0, (int)unit);
	set->handle = session.value;
	return check(status, "prepare the counters", err);
}

static bool v2_start(uint32_t unit, const struct counters_set *set, struct error *err)
{
	(void)unit;
	return check(call.session_start((struct v2_handle){ set->handle }), "start the counters",
		     err);
}

static bool v2_read(uint32_t unit, const struct counters_set *set, struct counters_value *values,
		    struct error *err)
{
	(void)unit;
	struct v2_value polled[COUNTERS_MAX] = { 0 };
	int32_t status = call.session_poll((struct v2_handle){ set->handle }, polled);
	for (uint32_t i = 0; i < set->count; i++)
		if (strcmp(polled[i].name, set->members[i]->name) == 0)
			values[i] = (struct counters_value){ polled[i].value, 1 };
	return check(status, "read the counters", err);
}

static void v2_stop(uint32_t unit, const struct counters_set *set)
{
	(void)unit;
	call.session_stop((struct v2_handle){ set->handle });
}

const struct counters_backend counters_v2 = {
	.name = "rocprofiler v2",
	.accumulates = true, // Each poll adds the registers to what the session has read before.
	.open = v2_open,
	.list = v2_list,
	.fits = v2_fits,
	.create = v2_create,
	.start = v2_start,
	.read = v2_read,
	.stop = v2_stop,
};
