#include "profile/gpu_table.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "profile/causes.h"
#include "profile/gpu_join.h"

#define STACKS_SHOWN 3 // Of each job, on the CPU and again off it.
#define SECONDS_IN_HOUR 3600
#define WELL_METERED 0.95 // With readings of power for less of the time, the energy is a floor.

struct row {
	const char *name;
	double held, kept, metered, energy;
	size_t gpus, hosts;
};

enum side { ON_CPU, OFF_CPU, SIDES };

struct table {
	const char *state; // NULL if the profile has no totals.
	VEC(struct row) rows; // The largest first.
	size_t shown;
	struct profile parts[SIDES]; // They borrow all but their samples.
	struct tree trees[SIDES];
};

static void table_deinit(struct table *t)
{
	vec_free(&t->rows);
	for (int side = 0; side < SIDES; side++) {
		tree_deinit(&t->trees[side]);
		vec_free(&t->parts[side].samples);
	}
}

static double *figure_of(struct table *t, struct row *row, const char *series)
{
	bool idle = strcmp(series, GPU_TOTAL_IDLE) == 0;
	if (idle || strcmp(series, GPU_TOTAL_BUSY) == 0) {
		const char *state = idle ? "idle" : "busy";
		t->state = t->state ? t->state : state;
		return strcmp(t->state, state) == 0 ? &row->kept : NULL;
	}
	return strcmp(series, GPU_TOTAL_HELD) == 0	? &row->held
	       : strcmp(series, GPU_TOTAL_METERED) == 0 ? &row->metered
	       : strcmp(series, GPU_TOTAL_ENERGY) == 0	? &row->energy
							: NULL;
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	return a->kept != b->kept ? COMPARE(b->kept, a->kept) : strcmp(a->name, b->name);
}

// A profile's strings are interned, so their addresses serve as keys.
static void list_rows(struct table *t, const struct profile *profile)
{
	SCOPED(map_deinit) struct map places = { 0 };
	SCOPED(map_deinit) struct map hosts = { 0 };
	vec_reserve(&t->rows, 1);
	vec_each(series, &profile->series) {
		const char *name = profile_text(profile, series->name);
		const char *job = profile_label_value(profile, series->labels, GPU_JOB_LABEL);
		if (!job || !text_starts_with(name, GPU_TOTAL_PREFIX))
			continue;
		if (!map_get(&places, (uintptr_t)job)) {
			vec_push(&t->rows, (struct row){ job });
			map_put(&places, (uintptr_t)job, t->rows.count);
		}
		struct row *row = &t->rows.items[map_get(&places, (uintptr_t)job) - 1];
		double *figure = figure_of(t, row, name);
		vec_each(point, &series->points)
			if (figure && point->value > 0 && isfinite(*figure + point->value))
				*figure += point->value;
		if (figure != &row->held)
			continue;
		uint64_t host = hash_u64((uintptr_t)job) ^
				(uintptr_t)profile_label_value(profile, series->labels, "host");
		row->gpus++;
		row->hosts += !map_get(&hosts, host);
		map_put(&hosts, host, 1);
	}
	vec_sort(&t->rows, compare_rows);
}

static bool table_init(struct table *t, const struct profile *profile, size_t rows,
		       struct error *err)
{
	list_rows(t, profile);
	if (!t->state)
		return true;
	t->shown = rows ? MIN(rows, t->rows.count) : t->rows.count;
	for (int side = 0; side < SIDES; side++) {
		t->parts[side] = *profile;
		memset(&t->parts[side].samples, 0, sizeof(profile->samples));
	}
	uint32_t waits = wait_event(profile);
	vec_each(sample, &profile->samples) {
		if (measure_is_cpu_time(profile, sample->event))
			vec_push(&t->parts[ON_CPU].samples, *sample);
		else if (sample->event == waits &&
			 !profile_label_value(profile, sample->labels, GPU_BYSTANDER_LABEL))
			vec_push(&t->parts[OFF_CPU].samples, *sample);
	}
	struct output_options options = { "all", "period", GPU_JOB_LABEL };
	return tree_init(&t->trees[ON_CPU], &t->parts[ON_CPU], &options, 0, err) &&
	       tree_init(&t->trees[OFF_CPU], &t->parts[OFF_CPU], &options, 0, err);
}

// Of each job's name in a tree, its node. The caller frees it.
static uint32_t *index_jobs(const struct tree *tree)
{
	uint32_t *nodes = mem_zeroed(tree->names.entries.count + 1, sizeof(*nodes));
	vec_each(node, &tree->nodes)
		if (node->depth == 1)
			nodes[node->name] = (uint32_t)(node - tree->nodes.items);
	return nodes;
}

typedef void row_writer(const struct table *t, const struct row *row,
			const struct causes causes[SIDES], struct buf *out);

static void write_rows(const struct table *t, row_writer *write, struct buf *out)
{
	SCOPED(mem_release) uint32_t *on = index_jobs(&t->trees[ON_CPU]);
	SCOPED(mem_release) uint32_t *off = index_jobs(&t->trees[OFF_CPU]);
	for (const struct row *row = t->rows.items; row < t->rows.items + t->shown; row++) {
		SCOPED(mem_release) char *name = mem_printf(GPU_JOB_LABEL "=%s", row->name);
		struct causes causes[SIDES] = { 0 };
		for (int side = 0; side < SIDES; side++) {
			uint32_t id, *nodes = side == ON_CPU ? on : off;
			if (strtab_find(&t->trees[side].names, name, strlen(name), &id) &&
			    nodes[id])
				causes[side] = causes_under(&t->trees[side], nodes[id]);
		}
		write(t, row, causes, out);
		for (int side = 0; side < SIDES; side++)
			causes_deinit(&causes[side]);
	}
}

static double share(double part, double whole)
{
	return whole > 0 ? 100 * part / whole : 0;
}

static void write_text_row(const struct table *t, const struct row *row,
			   const struct causes causes[SIDES], struct buf *out)
{
	(void)t;
	char energy[32] = "-";
	if (row->metered > 0)
		snprintf(energy, sizeof(energy), "%s%.0f",
			 row->metered < WELL_METERED * row->kept ? ">" : "", row->energy);
	double hours = row->kept / SECONDS_IN_HOUR;
	buf_printf(out, "%14.*f  %6.1f%%  %11s  %4zu  %5zu  %s\n", hours < 1 ? 5 : 2, hours,
		   share(row->kept, row->held), energy, row->gpus, row->hosts, row->name);
	for (int side = 0; side < SIDES; side++) {
		for (size_t i = 0; i < MIN(causes[side].list.count, STACKS_SHOWN); i++) {
			const struct cause *cause = &causes[side].list.items[i];
			buf_printf(out, "%14s  %6.1f%%  %11s  %s\n",
				   i		    ? ""
				   : side == ON_CPU ? "running"
						    : "waiting",
				   share((double)cause->total, (double)causes[side].total),
				   units_duration(cause->total).text, cause->name);
		}
	}
}

bool gpu_table_write(const struct profile *profile, size_t rows, struct buf *out, struct error *err)
{
	SCOPED(table_deinit) struct table t = { 0 };
	if (!table_init(&t, profile, rows, err))
		return false;
	if (!t.state)
		return true;
	buf_printf(out, "%s GPU-HOURS  OF HELD       JOULES  GPUS  HOSTS  WORKLOAD\n",
		   strcmp(t.state, "idle") == 0 ? "IDLE" : "BUSY");
	write_rows(&t, write_text_row, out);
	if (t.shown < t.rows.count)
		buf_printf(out, "%51sand %zu more\n", "", t.rows.count - t.shown);
	buf_puts(out, "\n");
	return true;
}

static void write_json_row(const struct table *t, const struct row *row,
			   const struct causes causes[SIDES], struct buf *out)
{
	buf_printf(out, "%s{\"name\":", row == t->rows.items ? "" : ",");
	text_append_json(out, row->name);
	buf_printf(out,
		   ",\"gpus\":%zu,\"hosts\":%zu,\"gpu_hours\":%.9g,\"held_gpu_hours\":%.9g,"
		   "\"metered_gpu_hours\":%.9g,\"joules\":",
		   row->gpus, row->hosts, row->kept / SECONDS_IN_HOUR, row->held / SECONDS_IN_HOUR,
		   row->metered / SECONDS_IN_HOUR);
	if (row->metered > 0)
		buf_printf(out, "%.9g", row->energy);
	else
		buf_puts(out, "null");
	for (int side = 0; side < SIDES; side++) {
		buf_printf(out, ",\"%s\":{\"total\":%" PRId64 ",\"stacks\":[",
			   side == ON_CPU ? "running" : "waiting", causes[side].total);
		for (size_t i = 0; i < MIN(causes[side].list.count, STACKS_SHOWN); i++) {
			buf_printf(out, "%s{\"name\":", i ? "," : "");
			text_append_json(out, causes[side].list.items[i].name);
			buf_printf(out, ",\"total\":%" PRId64 "}",
				   causes[side].list.items[i].total);
		}
		buf_puts(out, "]}");
	}
	buf_puts(out, "}");
}

bool gpu_table_write_json(const struct profile *profile, size_t rows, struct buf *out,
			  struct error *err)
{
	SCOPED(table_deinit) struct table t = { 0 };
	if (!table_init(&t, profile, rows, err))
		return false;
	if (!t.state)
		return true;
	buf_printf(out, "%s\"gpu\":\"%s\",\"workloads\":[",
		   text_ends_with(buf_text(out), "{") ? "" : ",", t.state);
	write_rows(&t, write_json_row, out);
	buf_printf(out, "],\"more_workloads\":%zu", t.rows.count - t.shown);
	return true;
}
