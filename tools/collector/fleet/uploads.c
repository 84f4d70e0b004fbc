// What each host has uploaded lately, and how good it was. A record is JSON, so that collectors can
// pass it on, and is never changed once it is in place, so that it can be read without the lock.
#include "tools/collector/fleet/state.h"

#include <math.h>

#include "base/text.h"
#include "profile/waiting.h"
#include "tools/collector/json.h"
#include "tools/collector/query.h"

#define PERIOD (5 * MINUTE) // The quality is that of this one and the last.
#define MAX_LISTED 20
#define MAX_TEXT 512
#define MAX_BYTES (128 * MIB) // Of all records. Past it, they are not brought up to date.
#define BYTES_PER_RECORD (4 * KIB)

static const char *const totals[] = { "snapshots", "covered", "samples", "cut", "unnamed" };
static const char *const tables[] = { "losses", "gaps", "notices" };
static const char *const attributes[] = { "version", "kernel", "arch", "cpus" };

static void add_to(json_t *object, const char *key, int64_t more)
{
	int64_t total = member_number(object, key);
	total_add(&total, more);
	json_object_set_new_nocheck(object, key, json_integer(total));
}

static void add_to_table(json_t *quality, const char *name, const char *key, int64_t more)
{
	if (!json_object_get(quality, name))
		json_object_set_new(quality, name, json_object());
	json_t *table = json_object_get(quality, name);
	SCOPED(buf_deinit) struct buf cut = { 0 };
	text_append_clean(&cut, key, strnlen(key, MAX_TEXT));
	if (json_object_size(table) < MAX_LISTED || json_object_get(table, buf_text(&cut)))
		add_to(table, buf_text(&cut), more);
}

static void add_quality(json_t *sum, json_t *more)
{
	for (size_t i = 0; i < ARRAY_SIZE(totals); i++)
		add_to(sum, totals[i], member_number(more, totals[i]));
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		const char *key;
		json_t *value, *table = json_object_get(more, tables[i]);
		json_object_foreach(table, key, value)
			add_to_table(sum, tables[i], key, json_integer_value(value));
	}
}

static void count_samples(const struct profile *profile, json_t *quality)
{
	SCOPED(mem_release) bool *is_cut = mem_zeroed(profile->stacks.count, sizeof(*is_cut));
	for (size_t i = 1; i < profile->stacks.count; i++) {
		const struct profile_stack *stack = &profile->stacks.items[i];
		const struct profile_frame *frame = &profile->frames.items[stack->frame];
		uint32_t name = profile->functions.items[frame->function].name;
		is_cut[i] = is_cut[stack->parent] ||
			    (frame->kind == FRAME_MARKER &&
			     text_starts_with(profile_text(profile, name), "[truncated"));
	}
	int64_t samples = 0, cut = 0, unnamed = 0;
	uint32_t waits = wait_event(profile);
	vec_each(sample, &profile->samples) {
		uint64_t count = sample->event == waits ? 0 : sample->count;
		uint32_t leaf = profile->stacks.items[sample->stack].frame;
		total_add_count(&samples, count);
		total_add_count(&cut, is_cut[sample->stack] ? count : 0);
		total_add_count(&unnamed, profile->frames.items[leaf].function ? 0 : count);
	}
	add_to(quality, "samples", samples);
	add_to(quality, "cut", cut);
	add_to(quality, "unnamed", unnamed);
}

json_t *uploads_assess(const struct profile *snapshot)
{
	json_t *quality = json_object();
	int64_t covered = snapshot->end > snapshot->start && snapshot->start > 0
				  ? snapshot->end - snapshot->start
				  : 0;
	vec_each(gap, &snapshot->gaps) {
		int64_t from = MAX(gap->start, snapshot->start), to = MIN(gap->end, snapshot->end);
		int64_t length = covered && to > from ? MIN(to - from, covered) : 0;
		add_to_table(quality, "gaps", profile_text(snapshot, gap->name), length);
		covered -= length;
	}
	vec_each(loss, &snapshot->losses)
		add_to_table(quality, "losses", profile_text(snapshot, loss->name),
			     (int64_t)MIN(loss->count, INT64_MAX));
	vec_each(notice, &snapshot->notices)
		add_to_table(quality, "notices", profile_text(snapshot, *notice), 1);
	add_to(quality, "snapshots", 1);
	add_to(quality, "covered", covered);
	count_samples(snapshot, quality);
	return quality;
}

// The qualities of a record are under the numbers of their periods.
static char *period_key(int64_t time)
{
	return mem_printf("%lld", (long long)(time / PERIOD));
}

void uploads_note(struct fleet *fleet, const char *host, const struct profile *snapshot,
		  json_t *quality, int64_t now)
{
	json_t *old = json_object_get(fleet->uploads, host);
	json_int_t id = (json_int_t)(hash_bytes(snapshot->id, sizeof(snapshot->id)) >> 1);
	json_auto_t *record = json_pack("{s:I, s:I}", "last", (json_int_t)now, "id", id);
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
		const char *text =
			profile_label_value(snapshot, snapshot->attributes, attributes[i]);
		json_object_set_new(record, attributes[i], json_string(text ? text : ""));
	}
	SCOPED(mem_release) char *current = period_key(now), *earlier = period_key(now - PERIOD);
	json_t *sum = json_object();
	add_quality(sum, json_object_get(old, current));
	if (id != member_number(old, "id")) // Or else it is being sent again.
		add_quality(sum, quality);
	json_object_set_new(record, current, sum);
	json_object_set(record, earlier, json_object_get(old, earlier));

	size_t bytes = BYTES_PER_RECORD + 2 * json_dumpb(record, NULL, 0, 0);
	size_t total = fleet->upload_bytes - (size_t)member_number(old, "bytes") + bytes;
	if (total > MAX_BYTES)
		return;
	add_to(record, "bytes", (int64_t)bytes);
	fleet->upload_bytes = total;
	json_object_set_nocheck(fleet->uploads, host, record);
}

void uploads_forget_old(struct fleet *fleet, int64_t now)
{
	const char *host;
	json_t *record;
	void *next;
	json_object_foreach_safe(fleet->uploads, next, host, record)
	{
		if (now - member_number(record, "last") < FLEET_MEMORY_OF_NODES)
			continue;
		fleet->upload_bytes -= (size_t)member_number(record, "bytes");
		json_object_del(fleet->uploads, host);
	}
}

struct uploads uploads_add_up(const json_t *sources, const char *host, int64_t now)
{
	struct uploads sum = { .quality = json_object() };
	SCOPED(mem_release) char *current = period_key(now), *earlier = period_key(now - PERIOD);
	for (size_t i = 0; i < json_array_size(sources); i++) {
		json_t *record = json_object_get(json_array_get(sources, i), host);
		if (member_number(record, "last") > member_number(sum.latest, "last"))
			sum.latest = record;
		add_quality(sum.quality, json_object_get(record, current));
		add_quality(sum.quality, json_object_get(record, earlier));
	}
	return sum;
}

static void write_share(struct buf *out, const char *name, int64_t part, int64_t whole)
{
	buf_printf(out, ",\"%s\":", name);
	json_double(out, whole > 0 ? round((double)part / (double)whole * 1e6) / 1e6 : 0);
}

void uploads_write_quality(json_t *quality, struct buf *out)
{
	int64_t samples = member_number(quality, "samples");
	buf_puts(out, "{");
	json_whole(out, "snapshots", member_number(quality, "snapshots"));
	json_whole(out, "covered", member_number(quality, "covered"));
	json_whole(out, "samples", samples);
	write_share(out, "cut_share", member_number(quality, "cut"), samples);
	write_share(out, "unnamed_share", member_number(quality, "unnamed"), samples);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		bool is_list = strcmp(tables[i], "notices") == 0;
		const char *key;
		json_t *value, *table = json_object_get(quality, tables[i]);
		buf_printf(out, ",\"%s\":%s", tables[i], is_list ? "[" : "{");
		json_object_foreach(table, key, value) {
			if (is_list) {
				json_next(out);
				text_append_json(out, key);
			} else {
				json_whole(out, key, json_integer_value(value));
			}
		}
		buf_puts(out, is_list ? "]" : "}");
	}
	buf_puts(out, "}");
}
