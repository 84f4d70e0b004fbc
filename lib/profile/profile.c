#include "profile/profile.h"

#include <inttypes.h>

#include "base/text.h"

struct profile *profile_create(void)
{
	struct profile *profile = mem_zeroed(1, sizeof(*profile));
	random_bytes(profile->id, sizeof(profile->id));
	strtab_add(&profile->strings, "", 0);
	strtab_add(&profile->label_sets, "", 0);
	profile_module(profile, (struct profile_module){ 0 });
	profile_function(profile, (struct profile_function){ 0 });
	profile_frame(profile, (struct profile_frame){ 0 });
	vec_push(&profile->stacks, (struct profile_stack){ 0 });
	profile_process(profile, (struct profile_process){ 0 });
	profile_thread(profile, (struct profile_thread){ 0 });
	return profile;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	strtab_deinit(&profile->strings);
	strtab_deinit(&profile->label_sets);
	vec_free(&profile->modules);
	vec_free(&profile->functions);
	vec_free(&profile->frames);
	vec_free(&profile->stacks);
	vec_free(&profile->processes);
	vec_free(&profile->threads);
	vec_free(&profile->events);
	vec_free(&profile->samples);
	vec_each(series, &profile->series)
		vec_free(&series->points);
	vec_free(&profile->series);
	vec_free(&profile->spans);
	vec_free(&profile->gaps);
	vec_free(&profile->losses);
	vec_free(&profile->notices);
	intern_index_deinit(&profile->index.modules);
	intern_index_deinit(&profile->index.functions);
	intern_index_deinit(&profile->index.frames);
	intern_index_deinit(&profile->index.processes);
	intern_index_deinit(&profile->index.threads);
	map_deinit(&profile->index.stacks);
	map_deinit(&profile->index.series);
	map_deinit(&profile->index.losses);
	map_deinit(&profile->index.notices);
	free(profile);
}

size_t profile_bytes(const struct profile *profile)
{
	size_t bytes = strtab_bytes(&profile->strings) + strtab_bytes(&profile->label_sets) +
		       vec_bytes(&profile->modules) + vec_bytes(&profile->functions) +
		       vec_bytes(&profile->frames) + vec_bytes(&profile->stacks) +
		       vec_bytes(&profile->processes) + vec_bytes(&profile->threads) +
		       vec_bytes(&profile->samples) + vec_bytes(&profile->series) +
		       vec_bytes(&profile->spans) + vec_bytes(&profile->gaps) +
		       intern_index_bytes(&profile->index.functions) +
		       intern_index_bytes(&profile->index.frames) +
		       intern_index_bytes(&profile->index.processes) +
		       intern_index_bytes(&profile->index.threads) +
		       map_bytes(&profile->index.stacks);
	vec_each(series, &profile->series)
		bytes += vec_bytes(&series->points);
	return bytes;
}

uint32_t profile_string_sized(struct profile *profile, const char *text, size_t size)
{
	size = MIN(size, PROFILE_MAX_STRING);
	uint32_t known;
	if (strtab_find(&profile->strings, text, size, &known))
		return known;
	if (text_is_clean(text, size))
		return strtab_add(&profile->strings, text, size);
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, text, size);
	// Replacement characters are longer than the bytes that they replace.
	size = MIN(clean.size, PROFILE_MAX_STRING);
	while (size < clean.size && (clean.data[size] & 0xc0) == 0x80)
		size--;
	return strtab_add(&profile->strings, clean.data, size);
}

uint32_t profile_string(struct profile *profile, const char *text)
{
	return text && *text ? profile_string_sized(profile, text, strlen(text)) : 0;
}

uint32_t profile_label_set(struct profile *profile, const struct profile_label *labels,
			   size_t count)
{
	struct profile_label sorted[PROFILE_MAX_LABELS];
	size_t used = 0;
	for (size_t i = 0; i < count; i++) {
		const char *key = profile_text(profile, labels[i].key);
		size_t at = used;
		while (at && strcmp(profile_text(profile, sorted[at - 1].key), key) > 0)
			at--;
		if (at && sorted[at - 1].key == labels[i].key) {
			sorted[at - 1] = labels[i];
		} else if (used < PROFILE_MAX_LABELS) {
			memmove(sorted + at + 1, sorted + at, (used++ - at) * sizeof(*sorted));
			sorted[at] = labels[i];
		}
	}
	size_t kept = 0;
	for (size_t i = 0; i < used; i++)
		if (sorted[i].key && sorted[i].value)
			sorted[kept++] = sorted[i];
	return kept ? strtab_add(&profile->label_sets, sorted, kept * sizeof(*sorted)) : 0;
}

uint32_t profile_label_with(struct profile *profile, uint32_t set, const char *key,
			    const char *value)
{
	struct profile_label labels[PROFILE_MAX_LABELS + 1];
	size_t count;
	const struct profile_label *before = profile_labels(profile, set, &count);
	memcpy(labels, before, count * sizeof(*labels));
	labels[count].key = profile_string(profile, key);
	labels[count].value = profile_string(profile, value);
	return profile_label_set(profile, labels, count + 1);
}

const struct profile_label *profile_labels(const struct profile *profile, uint32_t set,
					   size_t *count)
{
	const struct interned *entry = &profile->label_sets.entries.items[set];
	*count = entry->size / sizeof(struct profile_label);
	return (const void *)entry->data;
}

const char *profile_label_value(const struct profile *profile, uint32_t set, const char *key)
{
	size_t count;
	const struct profile_label *labels = profile_labels(profile, set, &count);
	for (size_t i = 0; i < count; i++)
		if (strcmp(profile_text(profile, labels[i].key), key) == 0)
			return profile_text(profile, labels[i].value);
	return NULL;
}

uint32_t profile_module(struct profile *profile, struct profile_module module)
{
	return intern_item(&profile->index.modules, &profile->modules, module);
}

uint32_t profile_function(struct profile *profile, struct profile_function function)
{
	return intern_item(&profile->index.functions, &profile->functions, function);
}

uint32_t profile_frame(struct profile *profile, struct profile_frame frame)
{
	return intern_item(&profile->index.frames, &profile->frames, frame);
}

uint32_t profile_named_frame(struct profile *profile, const char *name, enum frame_kind kind)
{
	struct profile_function function = { .name = profile_string(profile, name) };
	struct profile_frame frame = { .function = profile_function(profile, function),
				       .kind = kind };
	return profile_frame(profile, frame);
}

// A new stack's frames come one after another. A child that directly follows its parent is found
// there, so the index holds only those at which stacks part.
uint32_t profile_stack(struct profile *profile, uint32_t parent, uint32_t frame)
{
	uint32_t next = parent + 1, end = (uint32_t)profile->stacks.count;
	if (next < end) {
		struct profile_stack after = profile->stacks.items[next];
		if (after.parent == parent && after.frame == frame)
			return next;
		uint64_t key = (uint64_t)parent << 32 | frame;
		uint32_t stack = (uint32_t)map_get(&profile->index.stacks, key);
		if (stack)
			return stack;
		map_put(&profile->index.stacks, key, end);
	}
	vec_push(&profile->stacks, (struct profile_stack){ parent, frame });
	return end;
}

uint32_t profile_process(struct profile *profile, struct profile_process process)
{
	return intern_item(&profile->index.processes, &profile->processes, process);
}

uint32_t profile_thread(struct profile *profile, struct profile_thread thread)
{
	return intern_item(&profile->index.threads, &profile->threads, thread);
}

uint32_t profile_event(struct profile *profile, const char *name, const char *unit, int64_t period)
{
	struct profile_event wanted = { .name = profile_string(profile, name), .period = period };
	wanted.unit = profile_string(profile, unit);
	vec_each(event, &profile->events)
		if (event->name == wanted.name && event->unit == wanted.unit)
			return (uint32_t)(event - profile->events.items);
	vec_push(&profile->events, wanted);
	return (uint32_t)profile->events.count - 1;
}

struct profile_series *profile_series(struct profile *profile, const char *name, const char *unit,
				      uint32_t labels, bool cumulative)
{
	uint32_t name_id = profile_string(profile, name);
	uint64_t key = (uint64_t)name_id << 32 | labels;
	if (!map_get(&profile->index.series, key)) {
		vec_push(&profile->series,
			 (struct profile_series){ name_id, profile_string(profile, unit), labels,
						  cumulative });
		map_put(&profile->index.series, key, profile->series.count);
	}
	return &profile->series.items[map_get(&profile->index.series, key) - 1];
}

void profile_add_loss(struct profile *profile, const char *name, uint64_t count)
{
	if (!count)
		return;
	uint32_t name_id = profile_string(profile, name);
	if (!map_get(&profile->index.losses, name_id)) {
		vec_push(&profile->losses, (struct profile_loss){ .name = name_id });
		map_put(&profile->index.losses, name_id, profile->losses.count);
	}
	profile->losses.items[map_get(&profile->index.losses, name_id) - 1].count += count;
}

void profile_add_notice(struct profile *profile, const char *text)
{
	uint32_t notice = profile_string(profile, text);
	if (!map_get(&profile->index.notices, notice)) {
		vec_push(&profile->notices, notice);
		map_put(&profile->index.notices, notice, 1);
	}
}

void profile_append_frame_name(const struct profile *profile, uint32_t frame, struct buf *out)
{
	const struct profile_frame *row = &profile->frames.items[frame];
	const char *name = profile_text(profile, profile->functions.items[row->function].name);
	const char *path = profile_text(profile, profile->modules.items[row->module].path);
	const char *slash = strrchr(path, '/');
	const char *module = slash && slash[1] && *path != '[' ? slash + 1 : path;
	const char *file = profile_text(profile, profile->functions.items[row->function].file);
	if (*name && *file && row->kind == FRAME_PYTHON)
		buf_printf(out, "%s (%s)", name,
			   strrchr(file, '/') ? strrchr(file, '/') + 1 : file);
	else if (*name)
		buf_puts(out, name);
	else if (!*module)
		buf_puts(out, "[unknown]");
	else if (*module == '[')
		buf_puts(out, module);
	else if (row->address)
		buf_printf(out, "%s+0x%" PRIx64, module, row->address - row->entry_distance);
	else
		buf_printf(out, "[%s]", module);
}
