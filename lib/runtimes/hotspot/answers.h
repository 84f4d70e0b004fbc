// All that a walk asks about a JVM, and the answers. A live fold gets them from the JVM, once a
// round. Each passes through the form of a note, so that a replay walks with just the same ones.
#pragma once

#include "runtimes/hotspot/jvm.h"
#include "runtimes/hotspot/spot.h"

#define ANSWERS_MAX_BYTES (8 * MIB) // Beyond this, a live fold starts afresh.
#define ANSWERS_MAX_REPLAYED (128 * MIB)
#define ANSWERS_NO_BYTECODE UINT64_MAX

// As stored in notes.
enum question_kind { ASK_INTERRUPTED = 1, ASK_RETURN, ASK_BYTECODE };

struct question {
	uint8_t kind, unused[3];
	int32_t pid;
	uint64_t library; // The address of libjvm.so.
	uint64_t address; // Of code, or of a method.
	uint64_t bytecode; // Its address, in that method.
};

struct answer {
	struct spot spot;
	// The methods, outermost first; a stub's name; for a foreign spot, a notice; or NULL.
	struct site *site;
	struct answer *other; // If the code there has been replaced, and this may not be the one.
};

// All zeros but the host, in `jvms`, is an empty table.
struct answers {
	struct jvms jvms;
	struct sites sites; // Its map is from the hash of a question to the answer.
	struct buf note;
};

void answers_deinit(struct answers *answers);
void answers_clear(struct answers *answers); // Ends the life of every answer.

// `library` is the mapping of libjvm.so. It never gives NULL.
const struct answer *answers_find(struct answers *answers, const struct runtime_sample *sample,
				  struct mapping *library, struct question question);

// NULL if the note is damaged, or of a later kind.
const struct answer *answers_take_note(struct answers *answers, struct cursor note);
