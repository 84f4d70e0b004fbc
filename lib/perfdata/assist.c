#include "perfdata/assist.h"

int64_t assist_time(const uint8_t *record)
{
	uint64_t time = load_u64(record, 2);
	return time < PERF_MAX_TIME ? (int64_t)time : 0;
}

// False after the last. Sets sections->overrun if one does not fit.
static bool next_section(struct cursor *sections, uint32_t *type, struct cursor *body)
{
	struct assist_section head;
	if (cursor_left(sections) < sizeof(head)) // The kernel pads raw data.
		return false;
	cursor_copy(sections, &head, sizeof(head));
	*type = head.type;
	*body = cursor_over(cursor_take(sections, head.size, 1), head.size);
	return !sections->overrun;
}

uint64_t assist_event(const uint8_t *record)
{
	struct cursor sections = cursor_over(record, perf_record_head(record).size), body;
	cursor_take(&sections, 1, ASSIST_RAW_OFFSET + sizeof(struct assist_head));
	uint32_t type;
	return next_section(&sections, &type, &body) && type == ASSIST_EVENT ? cursor_u64(&body)
									     : 0;
}

static bool take_section(uint32_t type, struct cursor body, struct perf_sample *out)
{
	if (type == ASSIST_CHAIN) {
		out->chain = body.data;
		out->chain_count = body.size / sizeof(uint64_t);
	} else if (type == ASSIST_REGISTERS) {
		out->register_abi = PERF_SAMPLE_REGS_ABI_64;
		out->register_mask = cursor_u64(&body);
		out->registers = cursor_take(&body, __builtin_popcountll(out->register_mask), 8);
		out->has_copy = true;
	} else if (type == ASSIST_STACK) {
		out->stack = body.data;
		out->stack_size = body.size;
	} else if (assist_range(type) == ASSIST_RUNTIME_SECTIONS) {
		out->has_runtime_section = true;
	}
	return !body.overrun;
}

bool assist_decode(const uint8_t *record, unsigned *kind, struct perf_sample *out)
{
	struct perf_event_header perf_head = perf_record_head(record);
	struct cursor c = cursor_over(record, perf_head.size);
	cursor_take(&c, 1, sizeof(perf_head));
	*out = (struct perf_sample){ .mode = perf_head.misc & PERF_RECORD_MISC_CPUMODE_MASK };
	out->pid = (int32_t)cursor_u32(&c);
	out->tid = (int32_t)cursor_u32(&c);
	cursor_u64(&c); // The time.
	struct assist_head head;
	out->sections_size = cursor_u32(&c) - sizeof(head);
	cursor_copy(&c, &head, sizeof(head));
	out->sections = cursor_take(&c, out->sections_size, 1);
	out->cgroup = cursor_u64(&c);
	out->period = head.period;
	*kind = head.kind;
	if (c.overrun || head.version != ASSIST_VERSION)
		return false;

	struct cursor sections = cursor_over(out->sections, out->sections_size), body;
	for (uint32_t type; next_section(&sections, &type, &body);)
		if (!take_section(type, body, out))
			return false;
	return !sections.overrun;
}

struct cursor assist_section(const struct perf_sample *sample, uint32_t type)
{
	struct cursor sections = cursor_over(sample->sections, sample->sections_size), body;
	for (uint32_t found; next_section(&sections, &found, &body);)
		if (found == type)
			return body;
	return (struct cursor){ 0 };
}
