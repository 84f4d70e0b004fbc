// A note is a question, and then one or two answers. Each is a spot with only the ways that it has,
// a byte that counts its frames, and for each frame a 32-bit line, a name and a file.
#include "runtimes/hotspot/answers.h"

#define SPOT_HEAD offsetof(struct spot, ways)
#define TOO_MANY "there are too many JVMs to read; the Java frames of some have no names"

_Static_assert(sizeof(struct question) == 32 && SPOT_HEAD == 12 && sizeof(struct spot_way) == 24,
	       "notes are a stored format");

static const struct answer no_answer = { { SPOT_FOREIGN } }, no_room = { { SPOT_UNKNOWN } };

static void put_spot(struct buf *note, const struct spot *spot, uint8_t frames)
{
	buf_append(note, spot, SPOT_HEAD + spot->way_count * sizeof(*spot->ways));
	buf_append(note, &frames, 1);
}

static void put_frame(struct buf *note, const char *name, const char *file, uint32_t line)
{
	buf_append(note, &line, sizeof(line));
	buf_append(note, name, strlen(name) + 1);
	buf_append(note, file, strlen(file) + 1);
}

static void put_text(struct buf *note, struct spot spot, const char *text)
{
	put_spot(note, &spot, *text != 0);
	if (*text)
		put_frame(note, text, "", 0);
}

static void put_methods(struct buf *note, const struct spot *spot, const struct blob *blob,
			uint32_t scope)
{
	const struct scope *chain[BLOB_MAX_INLINING];
	size_t count = 0;
	for (; scope != BLOB_NO_SCOPE && count < ARRAY_SIZE(chain); scope = chain[count++]->caller)
		chain[count] = &blob->scopes.items[scope];
	put_spot(note, spot, (uint8_t)(count ? count : blob->methods.count > 0));
	if (!count && blob->methods.count) {
		const struct method *method = blob->methods.items[blob->own_method].method;
		put_frame(note, method->name, method->file, 0);
	}
	while (count--) {
		const struct method *method = blob->methods.items[chain[count]->method].method;
		put_frame(note, method->name, method->file,
			  method_line(method, chain[count]->bytecode));
	}
}

static bool put_blob(struct buf *note, const struct jvm *jvm, const struct blob *blob,
		     const struct question *question)
{
	struct spot spot;
	uint32_t scope;
	if (!blob || !spot_examine(blob, question->address, question->kind == ASK_INTERRUPTED,
				   &spot, &scope))
		return false;
	bool lasted =
		blob->first_round < jvm->all->round && blob->cached.checked == jvm->all->round;
	if (lasted || !blob->methods.count || (spot.flags & SPOT_CALLS_JAVA))
		spot.flags |= SPOT_CERTAIN;
	if (spot.role == SPOT_COMPILED)
		put_methods(note, &spot, blob, scope);
	else
		put_text(note, spot,
			 question->address == blob->call_return ? "call_stub" : blob->name);
	return true;
}

static void answer_address(struct buf *note, struct jvm *jvm, const struct question *question)
{
	uint64_t address = question->address - (question->kind == ASK_RETURN);
	if (address < jvm->low || address >= jvm->high) {
		put_text(note, (struct spot){ SPOT_FOREIGN, jvm->high ? 0 : SPOT_LOST },
			 jvm->high ? "" : jvm->notice);
		return;
	}
	const struct blob *blobs[2];
	jvm_blobs_at(jvm, address, blobs);
	bool any = put_blob(note, jvm, blobs[0], question);
	if (!put_blob(note, jvm, blobs[1], question) && !any)
		put_text(note, (struct spot){ SPOT_UNKNOWN }, jvm->notice);
}

static void answer_bytecode(struct buf *note, struct jvm *jvm, const struct question *question)
{
	const struct method *method = jvm->high ? jvm_method(jvm, question->address) : NULL;
	bool given = question->bytecode != ANSWERS_NO_BYTECODE;
	uint64_t offset = method && given ? question->bytecode - method->code : 0;
	// The frame of a native method has no bytecode, or the address of the first that it lacks.
	bool fits = method && (offset < method->code_size ||
			       (!method->code_size && (!offset || !question->bytecode)));
	put_spot(note, &(struct spot){ fits ? SPOT_INTERPRETED : SPOT_UNKNOWN }, fits);
	if (fits)
		put_frame(note, method->name, method->file, method_line(method, (int64_t)offset));
}

static uint32_t take_text(struct sites *sites, struct cursor *note)
{
	size_t left = cursor_left(note);
	size_t length = left ? strnlen((const char *)note->data + note->pos, left) : 0;
	const char *text = (const char *)cursor_take(note, length + 1, 1);
	return text ? sites_text(sites, text) : 0;
}

static struct answer *take_answer(struct answers *answers, struct cursor *note)
{
	struct sites *sites = &answers->sites;
	struct answer answer = { 0 };
	cursor_copy(note, &answer.spot, SPOT_HEAD);
	if (answer.spot.way_count > SPOT_MAX_WAYS || answer.spot.role > SPOT_DEOPTIMIZED)
		return NULL;
	cursor_copy(note, answer.spot.ways, answer.spot.way_count * sizeof(*answer.spot.ways));
	size_t count = cursor_u8(note);
	if (count) {
		size_t size = sizeof(struct site) + count * sizeof(struct site_frame);
		answer.site = memset(arena_alloc(&sites->arena, size), 0, size);
		answer.site->count = answers->jvms.host->no_inline ? 1 : (uint16_t)count;
	}
	for (size_t i = 0; i < count; i++) {
		struct site_frame *frame = &answer.site->frames[i];
		frame->line = cursor_u32(note);
		frame->name = take_text(sites, note);
		frame->file = take_text(sites, note);
		if (!frame->name)
			return NULL;
	}
	return note->overrun ? NULL : arena_copy(&sites->arena, &answer, sizeof(answer));
}

const struct answer *answers_take_note(struct answers *answers, struct cursor note)
{
	struct question question;
	cursor_copy(&note, &question, sizeof(question));
	struct answer *answer = question.kind <= ASK_BYTECODE ? take_answer(answers, &note) : NULL;
	if (!answer || (cursor_left(&note) && !(answer->other = take_answer(answers, &note))))
		return NULL;
	map_put_pointer(&answers->sites.by_offset, hash_bytes(&question, sizeof(question)), answer);
	return answer;
}

const struct answer *answers_find(struct answers *answers, const struct runtime_sample *sample,
				  struct mapping *library, struct question question)
{
	struct runtime_host *host = answers->jvms.host;
	question.pid = sample->process->pid;
	question.library = library->start;
	const struct answer *answer =
		map_get_pointer(&answers->sites.by_offset, hash_bytes(&question, sizeof(question)));
	if (answer || !host->live || !host->pins)
		return answer ? answer : &no_answer;
	// The table is cleared only between samples, and one stack can hold a great many names.
	if (sites_bytes(&answers->sites) > 2 * ANSWERS_MAX_BYTES)
		return &no_room;
	struct buf *note = &answers->note;
	note->size = 0;
	buf_append(note, &question, sizeof(question));
	struct jvm *jvm = jvms_find(&answers->jvms, sample, library);
	if (!jvm)
		put_text(note, (struct spot){ SPOT_FOREIGN, SPOT_LOST }, TOO_MANY);
	else if (question.kind == ASK_BYTECODE)
		answer_bytecode(note, jvm, &question);
	else
		answer_address(note, jvm, &question);
	runtime_note(host, RUNTIME_HOTSPOT, note->data, note->size);
	answer = answers_take_note(answers, cursor_over(note->data, note->size));
	return answer ? answer : &no_answer;
}

void answers_clear(struct answers *answers)
{
	sites_clear(&answers->sites);
}

void answers_deinit(struct answers *answers)
{
	jvms_deinit(&answers->jvms);
	sites_deinit(&answers->sites);
	buf_deinit(&answers->note);
}
