#include "agent/gpu/rocprofiler/counters.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "base/clock.h"

const struct perfsnap_probe counters_probe = { "the hardware counters" };

static const struct perfsnap_metric rate = { "gpu_counter_rate", "per_second",
					     "A hardware counter's growth, while it was counted." };
static const struct perfsnap_metric level = {
	"gpu_counter", "count", "A ratio of hardware counters, in the unit that AMD gives it."
};

struct turn {
	struct counters_set set;
	bool is_rate[COUNTERS_MAX];
	double totals[COUNTERS_MAX]; // As last read from a backend that accumulates.
	bool totals_unsure;
};

struct unit {
	uint32_t index, device; // The backend's, and the host's.
	char address[32];
	char partition[12]; // Empty for a whole GPU.
	struct counter_catalog catalog;
	VEC(struct turn) turns;
	size_t turn;
	int64_t started_at; // 0 while no set runs.
};

struct counters {
	struct perfsnap_host *host;
	const struct counters_backend *backend;
	uint32_t unit_count;
	struct unit units[COUNTERS_MAX_UNITS];
};

static const struct counter *find_like(const struct counter_catalog *catalog, const char *name)
{
	SCOPED(mem_release) char *summed = mem_printf("%s_sum", name);
	vec_each(counter, &catalog->counters)
		if (!counter->needs_index &&
		    (!strcasecmp(counter->name, name) || !strcasecmp(counter->name, summed)))
			return counter;
	return NULL;
}

// Puts the counter in the first set that has room for it.
static bool place(const struct counters_backend *backend, struct unit *unit, const char *name,
		  struct error *err)
{
	if (!unit->catalog.counters.count)
		return error_set(err, ENOTSUP, "the GPU at %s has none", unit->address);
	const struct counter *counter = counter_catalog_find(&unit->catalog, name, strlen(name));
	if (!counter || counter->needs_index) {
		const struct counter *like = find_like(&unit->catalog, name);
		return like ? error_set(err, ENOENT, "%s is unknown (try %s)", name, like->name)
			    : error_set(err, ENOENT, "%s is unknown", name);
	}
	counter_list registers = { 0 };
	enum counter_kind kind = counter_catalog_examine(&unit->catalog, counter, &registers);
	vec_free(&registers);
	// The difference of two such totals means nothing.
	if (backend->accumulates && kind != COUNTER_SUM)
		return error_set(err, ENOTSUP, "%s is not a sum, so it needs rocprofiler-sdk",
				 name);

	vec_push(&unit->turns, (struct turn){ 0 });
	vec_each(turn, &unit->turns) {
		turn->is_rate[turn->set.count] = kind != COUNTER_LEVEL;
		turn->set.members[turn->set.count++] = counter;
		if (backend->fits(unit->index, &unit->catalog, &turn->set)) {
			unit->turns.count -= turn->set.count > 1;
			return true;
		}
		turn->set.count--;
	}
	unit->turns.count--;
	return error_set(err, E2BIG, "%s does not fit the hardware even alone", name);
}

// Adds what cannot be counted to `problems`, each only once.
static bool plan(const struct counters_backend *backend, struct unit *unit,
		 const struct counter_names *names, struct error *problems, struct error *err)
{
	if (!backend->list(unit->index, &unit->catalog, err))
		return false;
	for (uint32_t i = 0; i < names->count; i++) {
		if (place(backend, unit, names->items[i], err) || strstr(problems->text, err->text))
			continue;
		size_t used = strlen(problems->text);
		snprintf(problems->text + used, sizeof(problems->text) - used, "%s%.200s",
			 used ? "; " : "", err->text);
	}
	vec_each(turn, &unit->turns)
		if (!backend->create(unit->index, &turn->set, err))
			return false;
	return true;
}

static void add_device(struct perfsnap_host *host, struct unit *unit, struct counters_unit where)
{
	snprintf(unit->address, sizeof(unit->address), "%04x:%02x:%02x.%x", where.domain,
		 where.location >> 8 & 0xff, where.location >> 3 & 0x1f, where.location & 7);
	unit->device = host->add_device(host, &(struct perfsnap_device){ unit->address, "amd" });
}

// The driver puts a partition's number where the address has its function.
static void add_devices(struct counters *counters, const struct counters_unit *found)
{
	for (uint32_t i = 0; i < counters->unit_count; i++) {
		uint32_t first = i, before = 0, siblings = 0;
		for (uint32_t j = 0; j < counters->unit_count; j++) {
			if (found[j].domain != found[i].domain ||
			    found[j].location >> 3 != found[i].location >> 3)
				continue;
			first = MIN(first, j);
			before += j < i;
			siblings++;
		}
		struct unit *unit = &counters->units[i];
		unit->index = i;
		add_device(counters->host, unit, found[first]);
		if (siblings > 1)
			snprintf(unit->partition, sizeof(unit->partition), "%u", before);
	}
}

static bool start(struct counters *counters, struct error *err)
{
	struct perfsnap_host *host = counters->host;
	struct counter_names names;
	struct counters_unit found[COUNTERS_MAX_UNITS];
	if (!counter_names_parse(host->option(host, "counters") ?: "", &names, err) ||
	    !counters->backend->open(host->option(host, "library"), found, &counters->unit_count,
				     err))
		return false;
	if (!counters->unit_count)
		return error_set(err, ENODEV, "the ROCm runtime sees no GPU");
	add_devices(counters, found);

	struct error problems = { 0 };
	size_t most_turns = 0;
	for (uint32_t i = 0; i < counters->unit_count; i++) {
		if (!plan(counters->backend, &counters->units[i], &names, &problems, err))
			return false;
		most_turns = MAX(most_turns, counters->units[i].turns.count);
	}
	if (*problems.text) {
		error_format(err, EINVAL, "--gpu-counters: %s", problems.text);
		if (!most_turns)
			return false;
		host->warn(host, err->text);
	}
	SCOPED(mem_release)
	char *text = most_turns == 1 ? mem_printf("through %s", counters->backend->name)
				     : mem_printf("through %s, in %zu sets that take turns",
						  counters->backend->name, most_turns);
	host->explain(host, text);
	return true;
}

int32_t counters_open(const struct counters_backend *backend, struct perfsnap_host *host,
		      void **state)
{
	// It would hide GPUs from the runtime, and was meant for programs that compute.
	unsetenv("ROCR_VISIBLE_DEVICES");

	struct error err;
	struct counters *counters = mem_zeroed(1, sizeof(*counters));
	counters->host = host;
	counters->backend = backend;
	if (!start(counters, &err)) {
		host->explain(host, err.text);
		counters_close(counters);
		return err.code == ENOENT || err.code == EINVAL ? PERFSNAP_ABSENT : PERFSNAP_FAILED;
	}
	*state = counters;
	return PERFSNAP_OK;
}

static bool end_turn(struct counters *counters, struct unit *unit, struct error *err)
{
	const struct counters_backend *backend = counters->backend;
	struct turn *turn = &unit->turns.items[unit->turn];
	struct counters_value values[COUNTERS_MAX] = { 0 };
	bool read = backend->read(unit->index, &turn->set, values, err);
	double seconds = (double)(clock_monotonic() - unit->started_at) / SECOND;
	backend->stop(unit->index, &turn->set);
	unit->started_at = 0;
	unit->turn = (unit->turn + 1) % unit->turns.count;

	for (uint32_t i = 0; read && i < turn->set.count; i++) {
		double value = values[i].sum - turn->totals[i];
		if (backend->accumulates)
			turn->totals[i] = values[i].sum;
		// A ratio over an idle GPU is 0/0.
		if (!values[i].instances || !isfinite(value) || turn->totals_unsure)
			continue;
		const char *labels[] = { "counter", turn->set.members[i]->name,
					 *unit->partition ? "partition" : NULL, unit->partition,
					 NULL };
		counters->host->emit(counters->host, unit->device,
				     turn->is_rate[i] ? &rate : &level, labels,
				     value / (turn->is_rate[i] ? seconds : values[i].instances));
	}
	// What a failed read added to the totals is not known.
	turn->totals_unsure = !read && backend->accumulates;
	return read;
}

// A lone set is also stopped and started, which is what clears the hardware's registers.
static bool next_turn(struct counters *counters, struct unit *unit, struct error *err)
{
	bool read = !unit->started_at || end_turn(counters, unit, err);
	if (!counters->backend->start(unit->index, &unit->turns.items[unit->turn].set, err)) {
		unit->turn = (unit->turn + 1) % unit->turns.count;
		return false;
	}
	unit->started_at = clock_monotonic();
	return read;
}

int32_t counters_read(void *state, uint32_t device, uint32_t probe)
{
	(void)probe;
	struct counters *counters = state;
	int32_t outcome = PERFSNAP_ABSENT;
	for (uint32_t i = 0; i < counters->unit_count; i++) {
		struct unit *unit = &counters->units[i];
		struct error err;
		if (unit->device != device || !unit->turns.count)
			continue;
		if (!next_turn(counters, unit, &err)) {
			counters->host->warn(counters->host, err.text);
			outcome = PERFSNAP_FAILED;
		} else if (outcome == PERFSNAP_ABSENT) {
			outcome = PERFSNAP_OK;
		}
	}
	return outcome;
}

void counters_close(void *state)
{
	struct counters *counters = state;
	for (uint32_t i = 0; i < counters->unit_count; i++) {
		struct unit *unit = &counters->units[i];
		if (unit->started_at)
			counters->backend->stop(i, &unit->turns.items[unit->turn].set);
		vec_free(&unit->turns);
		counter_catalog_deinit(&unit->catalog);
	}
	free(counters);
}
