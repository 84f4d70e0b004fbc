#include "runtimes/runtimes.h"

const struct runtime_ops *const runtime_table[RUNTIME_COUNT] = {
	[RUNTIME_HOTSPOT] = &hotspot_ops,
	[RUNTIME_JIT] = &jit_ops,
	[RUNTIME_PYTHON] = &python_ops,
};

struct note_head {
	uint32_t id, size;
};

void runtimes_init(struct runtimes *r, struct scouts *scouts)
{
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		if (runtime_table[i]->create)
			r->states[i] = runtime_table[i]->create(&r->host, scouts_state(scouts, i));
}

void runtimes_deinit(struct runtimes *r)
{
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		if (runtime_table[i]->destroy)
			runtime_table[i]->destroy(r->states[i]);
	buf_deinit(&r->host.notes);
}

void runtimes_begin_round(struct runtimes *r)
{
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		if (runtime_table[i]->begin_round)
			runtime_table[i]->begin_round(r->states[i]);
}

size_t runtimes_bytes(const struct runtimes *r)
{
	size_t bytes = 0;
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		bytes += runtime_table[i]->bytes ? runtime_table[i]->bytes(r->states[i]) : 0;
	return bytes;
}

bool runtimes_take_record(struct runtimes *r, unsigned kind, const struct runtime_sample *record)
{
	bool whole = true;
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		whole &= !runtime_table[i]->take_record ||
			 runtime_table[i]->take_record(r->states[i], kind, record);
	return whole;
}

void runtime_note(struct runtime_host *host, enum runtime_id id, const void *data, size_t size)
{
	if (!host->keeps_notes || host->notes.size + size > RUNTIMES_MAX_NOTES)
		return;
	struct note_head head = { id, (uint32_t)size };
	buf_append(&host->notes, &head, sizeof(head));
	buf_append(&host->notes, data, size);
}

void runtimes_take_notes(struct runtimes *r, struct cursor notes)
{
	for (struct note_head head; cursor_left(&notes);) {
		cursor_copy(&notes, &head, sizeof(head));
		struct cursor note = cursor_over(cursor_take(&notes, head.size, 1), head.size);
		if (!notes.overrun && head.id < RUNTIME_COUNT && runtime_table[head.id]->take_note)
			runtime_table[head.id]->take_note(r->states[head.id], note);
	}
}

enum unwind_advice runtimes_step(struct runtimes *r, const struct runtime_sample *sample,
				 size_t index, struct frame *frame, const struct machine *machine)
{
	enum unwind_advice advice = UNWIND_NO_ADVICE;
	for (size_t i = 0; i < RUNTIME_COUNT && advice == UNWIND_NO_ADVICE; i++)
		if (runtime_table[i]->step)
			advice =
				runtime_table[i]->step(r->states[i], sample, index, frame, machine);
	return advice;
}

void runtimes_rewrite(struct runtimes *r, const struct runtime_sample *sample,
		      struct runtime_stack *stack)
{
	for (size_t i = 0; i < RUNTIME_COUNT; i++)
		if (runtime_table[i]->rewrite)
			runtime_table[i]->rewrite(r->states[i], sample, stack);
}
