// Gives a code object its id, and describes it in a record unless that was done a short time ago.
//
// A code object, its names and its table can all be freed and their addresses used again between
// two samples. So the id is a hash of what they hold, read afresh each time.
#pragma once

#include "bpf/python_function.bpf.h"

#define PYTHON_HASHED_LINES 128 // Bytes. With the table's size, they tell one edit from another.
#define PYTHON_SEND_BUDGET (64 * 1024) // For one sample.
#define PYTHON_SENT_SETS 8192
#define PYTHON_SENT_WAYS 4

// A cache that needs no lock, and so is safe in an NMI. What it forgets is only sent again.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PYTHON_SENT_SETS);
	__type(key, __u32);
	__type(value, __u64[PYTHON_SENT_WAYS]);
} python_sent SEC(".maps");

// `at` and `size` are within the room that struct python_code_record leaves.
static __always_inline bool python_add_part(const struct python_walk *walk, __u32 index, __u8 *at,
					    __u64 size, __u64 address)
{
	if (!read_user(walk->task, at, size, address))
		return false;
	*(__u64 *)(at + size) = 0;
	walk->work->record.code.parts[index].size = size;
	walk->work->used += (size + 7) & ~7ULL;
	return true;
}

// The verifier learns from this that the result is at most `limit`, without a branch to follow.
static __always_inline __u64 python_within(__u64 size, __u64 limit)
{
	size -= 1;
	barrier_var(size);
	return (size & (limit - 1)) + 1;
}

static __always_inline void python_add_text(const struct python_walk *walk, __u32 index, __u8 *at,
					    __u64 limit, __u64 object)
{
	struct python_work *work = walk->work;
	struct python_part *part = &work->record.code.parts[index];
	*part = (struct python_part){ 0 };
	__u64 *head = work->text_copy;
	read_user(walk->task, head, sizeof(work->text_copy), object);
	__u64 type = head[PYTHON_OBJECT_TYPE / 8], state = head[PYTHON_TEXT_STATE / 8];
	__u64 width = PYTHON_TEXT_WIDTH(state), size = (__u32)head[PYTHON_OBJECT_SIZE / 8] * width;
	if (!(state & PYTHON_TEXT_COMPACT) || width & (width - 1) || !size ||
	    (type != work->text_type &&
	     !(python_word(walk, type + PYTHON_TYPE_FLAGS) & PYTHON_FLAG_TEXT)))
		return;
	work->text_type = type;
	object += state & PYTHON_TEXT_ASCII ? work->layout.ascii_size : work->layout.text_size;
	part->width = width;
	part->cut = size > limit;
	__u64 kept = python_within(size > limit ? limit : size, limit);
	python_add_part(walk, index, at, kept, object + size - kept);
}

static __always_inline __u8 *python_after_texts(struct python_work *work)
{
	return work->record.parts + (work->used & (PYTHON_TEXT_MASK & ~7));
}

// Returns the size of the whole table.
static __always_inline __u64 python_add_lines(const struct python_walk *walk, __u64 limit)
{
	struct python_work *work = walk->work;
	__u64 table = PYTHON_FIELD(__u64, work->code_copy, work->layout.code_lines);
	__u64 size;
	bool known = read_user(walk->task, &size, sizeof(size), table + PYTHON_OBJECT_SIZE);
	struct python_part *part = &work->record.code.parts[PYTHON_LINES];
	*part = (struct python_part){ .width = 1, .cut = size || !known };
	if (size && python_add_part(walk, PYTHON_LINES, python_after_texts(work),
				    python_within(size > limit ? limit : size, limit),
				    table + PYTHON_BYTES_DATA))
		part->cut = size > limit;
	return size;
}

static long python_hash_word(__u32 index, struct python_walk *walk)
{
	struct python_work *work = walk->work;
	const __u64 *words = (const __u64 *)work->record.parts;
	work->hash = python_mix(work->hash, words[index & PYTHON_TEXT_MASK / 8]);
	return 0;
}

// Completes the record, whose names are there already.
static __always_inline bool python_send_code(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	struct python_code_record *record = &work->record;
	work->used -= (record->code.parts[PYTHON_LINES].size + 7) & ~7ULL;
	python_add_lines(walk, PYTHON_MAX_LINES);
	record->code.parts[PYTHON_FUNCTION_NAME] = (struct python_part){ 0 };
	if (work->layout.function_size) {
		__u64 name = python_function_name(walk);
		python_add_text(walk, PYTHON_FUNCTION_NAME,
				record->parts + (work->used & PYTHON_PARTS_MASK), PYTHON_MAX_NAME,
				name);
	}
	__u64 size = __builtin_offsetof(struct python_code_record, parts) +
		     (work->used & PYTHON_PARTS_MASK);
	record->head = record_head(PYTHON_CODE_KIND, 0);
	record->section = (struct assist_section){ PYTHON_CODE, sizeof(record->code) + work->used };
	record->code.id = work->code_id;
	record->code.line_format = work->layout.line_format;
	work->sent_bytes += size;
	return record_send(walk->ctx, record, size) == 0;
}

static __always_inline void python_announce(struct python_walk *walk)
{
#ifdef READS_OTHER_TASKS
	python_send_code(
		walk); // These records take another way, so the cache cannot speak for them.
#else
	struct python_work *work = walk->work;
	__u64 id = work->code_id;
	__u32 set = id % PYTHON_SENT_SETS;
	__u64 *sent = bpf_map_lookup_elem(&python_sent, &set);
	// Each has periods of its own, so that not all are due at once.
	__u64 tag = id + (work->now + id % PYTHON_RESEND_TIME) / PYTHON_RESEND_TIME;
	if (!sent || work->sent_bytes > PYTHON_SEND_BUDGET)
		return;
	for (unsigned i = 0; i < PYTHON_SENT_WAYS; i++)
		if (sent[i] == tag)
			return;
	if (!python_send_code(walk))
		return;
	for (unsigned i = PYTHON_SENT_WAYS - 1; i; i--)
		sent[i] = sent[i - 1];
	sent[0] = tag;
#endif
}

// Makes `code` the latest. False if it is no code object of this layout.
static __always_inline bool python_take_code(struct python_walk *walk, __u64 code)
{
	struct python_work *work = walk->work;
	const struct python_layout *layout = &work->layout;
	const __u64 *copy = work->code_copy;
	work->code = 0;
	if (!python_copy(walk, work->code_copy, layout->code_size, code))
		return false;
	__u64 type = copy[PYTHON_OBJECT_TYPE / 8];
	if (!type || (type != work->code_type &&
		      python_word(walk, type + PYTHON_TYPE_BASIC_SIZE) != layout->code_size))
		return false;
	work->code_type = type;
	work->code = code;
	work->used = 0;
	return true;
}

static __noinline void python_read_name(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	python_add_text(walk, PYTHON_NAME, work->record.parts, PYTHON_MAX_NAME,
			PYTHON_FIELD(__u64, work->code_copy, work->layout.code_name));
}

static __noinline void python_read_file(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	python_add_text(walk, PYTHON_FILE, python_after_texts(work), PYTHON_MAX_FILE,
			PYTHON_FIELD(__u64, work->code_copy, work->layout.code_file));
}

// Sets work->code_id for the latest code.
static __always_inline void python_name_code(struct python_walk *walk)
{
	struct python_work *work = walk->work;
	struct python_code *code = &work->record.code;
	python_read_name(walk);
	python_read_file(walk);
	__u64 table_size = python_add_lines(walk, PYTHON_HASHED_LINES);
	code->first_line = PYTHON_FIELD(__s32, work->code_copy, work->layout.code_first_line);
	work->hash = python_mix(python_mix(work->secret, work->code),
				table_size << 32 | (__u32)code->first_line);
	work->hash = python_mix(work->hash, *(const __u64 *)code->parts);
	bpf_loop(work->used / 8, python_hash_word, walk, 0);
	work->code_id = work->hash;
	python_announce(walk);
}
