#include "agent/gpu/drm/fdinfo.h"

#include <ctype.h>
#include <errno.h>

#include "base/clock.h"
#include "base/text.h"

// Drivers have had three keys for memory, and some give them all. The earliest here is the best.
static const char *const memory_keys[] = { "resident-", "memory-", "total-" };

struct memory {
	bool seen, has_local;
	uint64_t all, local;
};

static bool parse_number(const char *text, uint64_t *out)
{
	static const struct {
		const char *name;
		uint64_t scale;
	} units[] = { { "", 1 },   { "ns", 1 },	    { "KiB", KIB },    { "MiB", MIB },
		      { "Hz", 1 }, { "KHz", 1000 }, { "MHz", 1000000 } };
	if (!isdigit((unsigned char)*text))
		return false;
	char *end;
	errno = 0;
	uint64_t number = strtoull(text, &end, 10);
	end += strspn(end, " \t");
	for (size_t i = 0; i < ARRAY_SIZE(units) && !errno; i++)
		if (strcmp(end, units[i].name) == 0)
			return !__builtin_mul_overflow(number, units[i].scale, out);
	return false;
}

static bool take_prefix(const char **key, const char *prefix)
{
	if (!text_starts_with(*key, prefix))
		return false;
	*key += strlen(prefix);
	return true;
}

static const struct drm_engine *find_engine(const struct drm_usage *usage, const char *name)
{
	for (uint32_t i = 0; i < usage->engine_count; i++)
		if (strcmp(usage->engines[i].name, name) == 0)
			return &usage->engines[i];
	return NULL;
}

// Where there is no room, it is `spare`.
static struct drm_engine *engine_of(struct drm_usage *usage, const char *name,
				    struct drm_engine *spare)
{
	const struct drm_engine *known = find_engine(usage, name);
	if (known)
		return &usage->engines[known - usage->engines];
	if (usage->engine_count == DRM_MAX_ENGINES || strlen(name) >= sizeof(spare->name))
		return spare;
	struct drm_engine *engine = &usage->engines[usage->engine_count++];
	text_copy(engine->name, sizeof(engine->name), name);
	return engine;
}

static bool take_engine_key(struct drm_usage *usage, const char *key, uint64_t number)
{
	struct drm_engine spare;
	if (take_prefix(&key, "engine-capacity-")) {
		engine_of(usage, key, &spare)->capacity = number;
	} else if (take_prefix(&key, "engine-")) {
		struct drm_engine *engine = engine_of(usage, key, &spare);
		engine->time = number;
		engine->has_time = true;
	} else if (take_prefix(&key, "cycles-")) {
		engine_of(usage, key, &spare)->cycles = number;
	} else if (take_prefix(&key, "total-cycles-")) {
		engine_of(usage, key, &spare)->total_cycles = number;
	} else if (take_prefix(&key, "maxfreq-")) {
		engine_of(usage, key, &spare)->max_hertz = number;
	} else {
		return false;
	}
	return true;
}

static void take_memory_key(struct memory *memories, const char *key, uint64_t bytes)
{
	for (size_t i = 0; i < ARRAY_SIZE(memory_keys); i++) {
		if (!take_prefix(&key, memory_keys[i]))
			continue;
		memories[i].seen = true;
		memories[i].all += bytes;
		if (text_starts_with(key, "vram") || text_starts_with(key, "local")) {
			memories[i].has_local = true;
			memories[i].local += bytes;
		}
		return;
	}
}

bool drm_usage_parse(char *text, struct drm_usage *usage)
{
	*usage = (struct drm_usage){ 0 };
	struct memory memories[ARRAY_SIZE(memory_keys)] = { 0 };
	bool has_driver = false;
	// A last line without its end was cut short.
	for (char *end; (end = strchr(text, '\n')); text = end + 1) {
		*end = 0;
		const char *key = text;
		char *colon = strchr(text, ':');
		if (!colon || !take_prefix(&key, "drm-"))
			continue;
		*colon = 0;
		const char *value = text_trim(colon + 1);
		uint64_t number;
		if (strcmp(key, "driver") == 0) {
			has_driver = true;
		} else if (strcmp(key, "pdev") == 0) {
			text_copy(usage->pci, sizeof(usage->pci), value);
		} else if (strcmp(key, "client-id") == 0) {
			usage->has_id = parse_number(value, &usage->id);
		} else if (parse_number(value, &number) && !take_engine_key(usage, key, number)) {
			take_memory_key(memories, key, number);
		}
	}
	for (size_t i = ARRAY_SIZE(memories); i-- > 0;)
		if (memories[i].seen)
			usage->bytes = memories[i].has_local ? memories[i].local : memories[i].all;
	return has_driver;
}

double drm_engine_share(struct drm_engine *now, const struct drm_usage *before, int64_t elapsed)
{
	// amdgpu leaves an engine out until the client has used it.
	const struct drm_engine *then = find_engine(before, now->name) ?: &(struct drm_engine){ 0 };
	now->time = MAX(now->time, then->time);
	now->cycles = MAX(now->cycles, then->cycles);

	double busy = (double)(now->cycles - then->cycles), whole = 0;
	if (now->has_time) {
		busy = (double)(now->time - then->time);
		whole = (double)elapsed;
	} else if (now->total_cycles > then->total_cycles) {
		whole = (double)(now->total_cycles - then->total_cycles);
	} else if (!now->total_cycles) {
		whole = (double)now->max_hertz * (double)elapsed / SECOND;
	}
	return whole > 0 ? MIN(busy / whole / (double)MAX(now->capacity, 1), 1) : 0;
}
