// Notes from a kept recording, each after a byte for its size, and a walk by them. The input is
// also the stack.
#include "runtimes/hotspot/walk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct answers answers = { .jvms.host = &(struct runtime_host){ 0 } };
	struct cursor notes = cursor_over(data, size);
	while (cursor_left(&notes)) {
		size_t length = cursor_u8(&notes);
		const uint8_t *note = cursor_take(&notes, length, 1);
		if (note)
			answers_take_note(&answers, cursor_over(note, length));
	}
	struct machine machine = { .stack = data, .stack_size = size };
	struct runtime_sample sample = { .process = &(struct process){ 0 } };
	struct java_walk walk = { &answers, &sample, &(struct mapping){ 0 }, &machine };
	struct frame frame = { .known = UINT32_MAX, .interrupted = true };
	struct java_frame found;
	for (int i = 0; i < 64 && java_step(&walk, &frame, &found) == UNWIND_STEPPED; i++)
		found = java_name(&walk, frame.pc, false);
	answers_deinit(&answers);
	return 0;
}
