#include "runtimes/jit/notes.h"

#define MAX_NOTED 65536 // Addresses of one process. Then its notes begin again.

enum note_kind {
	NOTE_BEGIN = 1, // Earlier notes on this pid no longer hold.
	NOTE_ADDRESS = 2, // A label follows, if the address has one.
};

struct note_head {
	uint8_t kind, problem;
	uint16_t unused;
	int32_t pid;
	int64_t time;
	uint64_t address;
};

struct waiting_note {
	struct note_head head;
	uint32_t body, order;
};

void notes_write(struct runtime_host *host, struct noted *noted, const struct labels *labels,
		 const struct runtime_sample *sample, uint64_t address, struct sight sight)
{
	struct note_head head = { NOTE_BEGIN, .pid = sample->process->pid, .time = sample->time };
	if (!noted->begun || noted->digests.count >= MAX_NOTED) {
		map_deinit(&noted->digests);
		noted->begun = true;
		runtime_note(host, RUNTIME_JIT, &head, sizeof(head));
	}
	head.kind = NOTE_ADDRESS;
	head.problem = (uint8_t)sight.problem;
	head.address = address;
	SCOPED(buf_deinit) struct buf note = { 0 };
	buf_append(&note, &head, sizeof(head));
	if (sight.label)
		labels_encode(labels, sight.label, &note);
	uint64_t digest = sight.problem;
	if (sight.label)
		digest ^= hash_bytes(note.data + sizeof(head), note.size - sizeof(head));
	if (map_get(&noted->digests, address) == digest)
		return;
	if (digest)
		map_put(&noted->digests, address, digest);
	else
		map_remove(&noted->digests, address);
	runtime_note(host, RUNTIME_JIT, note.data, note.size);
}

void replay_deinit(struct replay *replay)
{
	strtab_deinit(&replay->bodies);
	vec_free(&replay->waiting);
	map_deinit(&replay->generations);
	map_deinit(&replay->sights);
}

size_t replay_bytes(const struct replay *replay)
{
	return strtab_bytes(&replay->bodies) + vec_bytes(&replay->waiting) +
	       map_bytes(&replay->generations) + map_bytes(&replay->sights);
}

void replay_take(struct replay *replay, struct cursor note)
{
	struct waiting_note waiting = { 0 };
	cursor_copy(&note, &waiting.head, sizeof(waiting.head));
	if (note.overrun || waiting.head.problem >= JIT_PROBLEMS)
		return;
	if (replay_bytes(replay) > REPLAY_MAX_BYTES) { // What is known might go out of date.
		map_deinit(&replay->sights);
		return;
	}
	SCOPED(buf_deinit) struct buf body = { 0 };
	buf_append(&body, &waiting.head.problem, 1);
	buf_append(&body, note.data + note.pos, cursor_left(&note));
	waiting.body = strtab_add(&replay->bodies, body.data, body.size);
	vec_remove(&replay->waiting, 0, replay->next);
	replay->next = 0;
	const struct waiting_note *last =
		replay->waiting.count ? &replay->waiting.items[replay->waiting.count - 1] : NULL;
	waiting.order = replay->taken++;
	replay->unsorted |= last && last->head.time > waiting.head.time;
	vec_push(&replay->waiting, waiting);
}

static int earliest_first(const void *a, const void *b)
{
	const struct waiting_note *x = a, *y = b;
	return COMPARE(x->head.time, y->head.time) ?: COMPARE(x->order, y->order);
}

static uint64_t key_of(const struct replay *replay, int32_t pid, uint64_t address)
{
	const uint64_t parts[] = { (uint32_t)pid, map_get(&replay->generations, (uint32_t)pid),
				   address };
	return hash_bytes(parts, sizeof(parts));
}

static void advance(struct replay *replay, int64_t time)
{
	if (replay->unsorted)
		vec_sort(&replay->waiting, earliest_first);
	replay->unsorted = false;
	for (; replay->next < replay->waiting.count; replay->next++) {
		const struct waiting_note *note = &replay->waiting.items[replay->next];
		const struct note_head *head = &note->head;
		if (head->time > time)
			break;
		if (head->kind == NOTE_BEGIN)
			map_put(&replay->generations, (uint32_t)head->pid,
				(uint64_t)note->order + 1);
		else if (head->kind == NOTE_ADDRESS)
			map_put(&replay->sights, key_of(replay, head->pid, head->address),
				(uint64_t)note->body + 1);
	}
}

struct sight replay_find(struct replay *replay, struct labels *labels,
			 const struct runtime_sample *sample, uint64_t address)
{
	advance(replay, sample->time);
	uint64_t key = map_get(&replay->sights, key_of(replay, sample->process->pid, address));
	if (!key)
		return (struct sight){ 0 };
	const struct interned *body = &replay->bodies.entries.items[key - 1];
	struct cursor bytes = cursor_over(body->data, body->size);
	struct sight sight = { labels_find(labels, key), cursor_u8(&bytes) };
	if (!sight.label && cursor_left(&bytes))
		sight.label = labels_decode(labels, key, bytes);
	return sight;
}
