#include "perfdata/record.h"

#define FORMAT_LOST (1U << 4)
#define BRANCH_COUNTERS (1U << 19)
#define MISC_FILTERED_BY_BPF (1U << 15)

static struct cursor body_of(const uint8_t *record)
{
	size_t head = sizeof(struct perf_event_header);
	return cursor_over(record + head, perf_record_head(record).size - head);
}

static size_t count_bits(uint64_t bits)
{
	size_t count = 0; // There are few, and on x86-64 the builtin is a call.
	for (; bits; bits &= bits - 1)
		count++;
	return count;
}

// In a sample, the 8-byte word that follows those of `before`. In any other record, the one that
// comes ahead of those of `after`, counting from its end.
static bool read_word(const uint8_t *record, uint64_t before, uint64_t after, uint64_t *word)
{
	struct cursor body = body_of(record);
	bool sample = perf_record_head(record).type == PERF_RECORD_SAMPLE;
	size_t reach = (count_bits(sample ? before : after) + 1) * sizeof(*word);
	if (reach > body.size)
		return false;
	*word = load_u64(body.data + (sample ? reach - sizeof(*word) : body.size - reach), 0);
	return true;
}

bool perf_record_identify(const struct perf_header *header, const uint8_t *record, uint32_t *event,
			  int64_t *time)
{
	if (!header->events.count)
		return false;
	bool sample = perf_record_head(record).type == PERF_RECORD_SAMPLE;
	uint64_t type = header->events.items[0].sample_type, word = 0;
	*event = 0;
	*time = 0;
	if (!sample && !header->events.items[0].sample_id_all)
		return true;

	// perf makes sure that the id is in the same place for every event.
	if (header->events.count > 1 && (type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID))) {
		uint64_t layout = type & PERF_SAMPLE_IDENTIFIER ? 0 : type;
		if (!read_word(record,
			       layout & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
					 PERF_SAMPLE_ADDR),
			       layout & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU), &word))
			return false;
		uint64_t position = map_get(&header->event_by_id, word);
		if (!position && word && sample)
			return false;
		if (!position && !sample)
			return true; // perf made it up, and gave it no time.
		*event = position ? (uint32_t)position - 1 : 0;
		type = header->events.items[*event].sample_type;
	}
	if (!(type & PERF_SAMPLE_TIME))
		return true;
	if (!read_word(record, type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID),
		       type & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
			       PERF_SAMPLE_IDENTIFIER),
		       &word))
		return false;
	*time = word < PERF_MAX_TIME ? (int64_t)word : 0;
	return true;
}

static void skip_counters(struct cursor *c, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(c) : 1;
	cursor_take(c,
		    count_bits(format &
			       (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)),
		    8);
	cursor_take(c, count, 8 + 8 * count_bits(format & (PERF_FORMAT_ID | FORMAT_LOST)));
}

static void read_branches(struct cursor *c, uint64_t type, struct perf_sample *out)
{
	uint64_t count = cursor_u64(c);
	cursor_take(c, !!(type & PERF_SAMPLE_BRANCH_HW_INDEX), 8);
	const uint8_t *entries = cursor_take(c, count, 24);
	cursor_take(c, type & BRANCH_COUNTERS ? count : 0, 8);
	if (type & PERF_SAMPLE_BRANCH_CALL_STACK) {
		out->calls = entries;
		out->call_count = count;
	}
}

static void read_stack(struct cursor *c, struct perf_sample *out)
{
	uint64_t size = cursor_u64(c);
	if (size) {
		out->stack = cursor_take(c, size, 1);
		uint64_t real = cursor_u64(c);
		out->stack_size = MIN(real, size);
	}
}

// The cgroup comes last but for page sizes and AUX data, after fields that we have no use for.
static void read_cgroup(struct cursor *c, uint64_t type, struct perf_sample *out)
{
	if (!(type & PERF_SAMPLE_CGROUP) || (type & PERF_SAMPLE_AUX))
		return;
	size_t tail = 8 + 8 * count_bits(type &
					 (PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE));
	cursor_take(c, cursor_left(c) - tail, 1);
	out->cgroup = cursor_u64(c);
}

bool perf_decode_sample(const struct perf_event *event, const uint8_t *record,
			struct perf_sample *out)
{
	struct cursor c = body_of(record);
	uint64_t type = event->sample_type;
	static const struct perf_sample blank = { .pid = -1, .tid = -1 };
	memcpy(out, &blank, sizeof(*out)); // gcc would clear it with a slow `rep stos`.
	out->mode = perf_record_head(record).misc & PERF_RECORD_MISC_CPUMODE_MASK;
	out->period = event->by_frequency ? 1 : event->period;
	out->has_ip = type & PERF_SAMPLE_IP;
	cursor_take(&c, !!(type & PERF_SAMPLE_IDENTIFIER), 8);
	if (type & PERF_SAMPLE_IP)
		out->ip = cursor_u64(&c);
	if (type & PERF_SAMPLE_TID) {
		out->pid = (int32_t)cursor_u32(&c);
		out->tid = (int32_t)cursor_u32(&c);
	}
	cursor_take(&c,
		    count_bits(type & (PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
				       PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)),
		    8);
	if (type & PERF_SAMPLE_PERIOD)
		out->period = cursor_u64(&c);
	if (type & PERF_SAMPLE_READ)
		skip_counters(&c, event->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		out->chain_count = cursor_u64(&c);
		out->chain = cursor_take(&c, out->chain_count, 8);
	}
	if (type & PERF_SAMPLE_RAW)
		cursor_take(&c, cursor_u32(&c), 1);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		read_branches(&c, event->branch_sample_type, out);
	if (type & PERF_SAMPLE_REGS_USER) {
		out->register_abi = cursor_u64(&c);
		if (out->register_abi)
			out->registers =
				cursor_take(&c, __builtin_popcountll(event->user_registers), 8);
		out->register_mask = event->user_registers;
		out->has_copy = out->registers && (type & PERF_SAMPLE_STACK_USER);
	}
	if (type & PERF_SAMPLE_STACK_USER)
		read_stack(&c, out);
	read_cgroup(&c, type, out);
	return !c.overrun;
}

// The text at the cursor, which must end within the record.
static bool take_text(struct cursor *c, const char **text)
{
	*text = (const char *)c->data + c->pos;
	return !c->overrun && memchr(*text, 0, cursor_left(c));
}

bool perf_decode_mapping(const uint8_t *record, struct perf_mapping *out)
{
	struct perf_event_header head = perf_record_head(record);
	struct cursor c = body_of(record);
	unsigned mode = head.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	*out = (struct perf_mapping){
		.pid = (int32_t)cursor_u32(&c),
		.executable = !(head.misc & PERF_RECORD_MISC_MMAP_DATA),
		.kernel = mode == PERF_RECORD_MISC_KERNEL,
		.guest = mode == PERF_RECORD_MISC_GUEST_KERNEL ||
			 mode == PERF_RECORD_MISC_GUEST_USER,
	};
	cursor_u32(&c); // tid
	out->start = cursor_u64(&c);
	if (__builtin_add_overflow(out->start, cursor_u64(&c), &out->end))
		out->end = UINT64_MAX;
	out->offset = cursor_u64(&c);
	if (head.type == PERF_RECORD_MMAP)
		return take_text(&c, &out->path);
	if (head.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t size = (uint8_t)cursor_u32(&c);
		out->build_id.size = MIN(size, PERF_BUILD_ID_BYTES);
		cursor_copy(&c, out->build_id.bytes, PERF_BUILD_ID_BYTES);
	} else {
		out->major = cursor_u32(&c);
		out->minor = cursor_u32(&c);
		out->inode = cursor_u64(&c);
		out->generation = cursor_u64(&c);
	}
	cursor_u64(&c); // Protection and flags.
	return take_text(&c, &out->path);
}

bool perf_decode_comm(const uint8_t *record, struct perf_comm *out)
{
	struct cursor c = body_of(record);
	out->pid = (int32_t)cursor_u32(&c);
	out->tid = (int32_t)cursor_u32(&c);
	out->exec = perf_record_head(record).misc & PERF_RECORD_MISC_COMM_EXEC;
	return take_text(&c, &out->name);
}

bool perf_decode_task(const uint8_t *record, struct perf_task *out)
{
	struct cursor c = body_of(record);
	out->pid = (int32_t)cursor_u32(&c);
	out->parent_pid = (int32_t)cursor_u32(&c);
	out->tid = (int32_t)cursor_u32(&c);
	out->parent_tid = (int32_t)cursor_u32(&c);
	// Before perf had a flag for it, only the time told.
	uint64_t time = cursor_u64(&c);
	out->synthesized = !time || time >= PERF_MAX_TIME ||
			   (perf_record_head(record).misc & PERF_RECORD_MISC_FORK_EXEC);
	return !c.overrun;
}

bool perf_decode_ksymbol(const uint8_t *record, struct perf_ksymbol *out)
{
	struct cursor c = body_of(record);
	out->address = cursor_u64(&c);
	out->size = cursor_u32(&c);
	cursor_u16(&c); // Its type.
	out->removed = cursor_u16(&c) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	return take_text(&c, &out->name);
}

bool perf_decode_cgroup(const uint8_t *record, struct perf_cgroup *out)
{
	struct cursor c = body_of(record);
	out->id = cursor_u64(&c);
	return take_text(&c, &out->path);
}

bool perf_decode_deferred_chain(const uint8_t *record, struct perf_deferred_chain *out)
{
	struct cursor c = body_of(record);
	out->cookie = cursor_u64(&c);
	out->chain_count = cursor_u64(&c);
	out->chain = cursor_take(&c, out->chain_count, 8);
	return !c.overrun;
}

bool perf_decode_lost(const uint8_t *record, uint64_t *count)
{
	struct perf_event_header head = perf_record_head(record);
	struct cursor c = body_of(record);
	cursor_take(&c, head.type == PERF_RECORD_LOST, 8); // The event's id.
	*count = cursor_u64(&c);
	if (head.type == PERF_RECORD_LOST_SAMPLES && (head.misc & MISC_FILTERED_BY_BPF))
		*count = 0;
	return !c.overrun;
}
