#include "tools/collector/store/rollup.h"

// What every sample weighs, or 0 if they differ.
static int64_t common_weight(const struct sum *entries, size_t count)
{
	if (!entries[0].count || entries[0].count > INT64_MAX)
		return 0;
	int64_t each = entries[0].weight / (int64_t)entries[0].count, weight;
	for (size_t i = 0; i < count; i++)
		if (__builtin_mul_overflow(entries[i].count, each, &weight) ||
		    weight != entries[i].weight)
			return 0;
	return each;
}

void rollup_pack_section(struct buf *plain, int64_t dictionary, int64_t period,
			 const struct sum *entries, size_t count)
{
	SCOPED(buf_deinit) struct buf body = { 0 };
	int64_t each = common_weight(entries, count);
	for (size_t i = 0; i < count; i++) {
		pack_number(&body, (uint32_t)(entries[i].key - (i ? entries[i - 1].key : 0)));
		pack_number(&body, entries[i].count);
		if (!each)
			pack_signed(&body, entries[i].weight);
	}
	pack_signed(plain, dictionary);
	pack_signed(plain, period);
	pack_signed(plain, each);
	pack_number(plain, body.size);
	buf_append(plain, body.data, body.size);
}

bool rollup_pack(struct buf *out, struct profile *profile, int64_t origin, int64_t received,
		 const struct buf *plain, struct error *err)
{
	SCOPED(buf_deinit) struct buf rest = { 0 };
	int64_t start = profile->start;
	pack_signed(&rest, start);
	pack_signed(&rest, received);
	if (plain)
		buf_append(&rest, plain->data, plain->size);
	pack_number(out, PACK_VERSION);
	profile->start = MIN(origin, profile->end);
	bool ok = pack_profile(out, profile, err);
	profile->start = start;
	pack_compressed(out, &rest);
	return ok;
}

static bool read_sections(struct rollup *rollup, struct cursor *in)
{
	while (cursor_left(in) && !in->overrun) {
		struct rollup_section section = { unpack_signed(in) };
		section.period = unpack_signed(in);
		section.each = unpack_signed(in);
		size_t size = unpack_number(in);
		section.entries = cursor_over(cursor_take(in, size, 1), size);
		vec_push(&rollup->sections, section);
	}
	vec_each(sample, &rollup->profile->samples) {
		if ((uint64_t)sample->weight >= rollup->sections.count)
			return false;
		sample->stack = (uint32_t)sample->weight;
		sample->weight = sample->count ? 0 : -1; // The count says if weights are positive.
	}
	return true;
}

bool rollup_init(struct rollup *rollup, const struct engine_rollup *row, enum engine_part part,
		 struct error *err)
{
	*rollup = (struct rollup){ 0 };
	struct cursor in = part == ENGINE_STACKS ? cursor_over(row->stacks, row->stacks_size)
						 : cursor_over(row->outline, row->outline_size);
	if (!unpack_version(&in, err) || !(rollup->profile = unpack_profile(&in, err)) ||
	    !unpack_compressed(&in, &rollup->plain, err))
		return false;
	in = cursor_over(rollup->plain.data, rollup->plain.size);
	rollup->profile->start = unpack_signed(&in);
	rollup->received = unpack_signed(&in);
	return ((part == ENGINE_OUTLINE || read_sections(rollup, &in)) && !in.overrun) ||
	       unpack_damaged(err);
}

void rollup_deinit(struct rollup *rollup)
{
	profile_destroy(rollup->profile);
	vec_free(&rollup->sections);
	buf_deinit(&rollup->plain);
}

void rollup_start_at(struct rollup *rollup, int64_t first)
{
	vec_each(sample, &rollup->profile->samples)
		sample->time = MAX(sample->time, first);
	vec_each(series, &rollup->profile->series)
		vec_each(point, &series->points)
			point->time = MAX(point->time, first);
}
