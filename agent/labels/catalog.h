// What is known of this machine's pods, and of its containers outside pods. Any thread may use it,
// and no call waits for anything but another.
#pragma once

#include "agent/labels/label.h"
#include "agent/labels/place.h"
#include "base/arena.h"
#include "base/buf.h"

#define CATALOG_MAX_ENTRIES 4096
#define CATALOG_MAX_BYTES (8 * MIB)
#define CATALOG_MAX_TEXT 512 // Longer ones are cut.
#define CATALOG_MAX_CONTAINERS 64 // Of a pod. Past it, the ids of the earliest runs are forgotten.

enum source { SOURCE_API, SOURCE_LOGS, SOURCE_ENGINE };

enum consent { CONSENT_UNKNOWN, CONSENT_UNSAID, CONSENT_GIVEN, CONSENT_DENIED };

// A name with its image, or with the id of one run. A log's link may have only the start of an id.
struct container_report {
	const char *name, *image, *id;
};

// All that it points to is borrowed.
struct report {
	const char *key; // A pod's UID, or the id of a container outside any.
	struct label_texts values;
	enum consent consent;
	VEC(struct container_report) containers;
	bool ended;
};

struct finding {
	struct label_texts values;
	enum consent consent;
};

struct catalog_stats {
	size_t pods, denying_pods, bytes;
	uint64_t dropped;
};

struct catalog;

// An entry stays while a source lists it, and until nobody has asked for it for `retention`.
NEVER_NULL struct catalog *catalog_create(int64_t retention);
void catalog_destroy(struct catalog *catalog); // Accepts NULL.

// What the API has said of a pod is not replaced by the logs.
void catalog_put(struct catalog *catalog, enum source source, const struct report *report);
// The source no longer lists what it does not put between these two.
void catalog_begin_list(struct catalog *catalog, enum source source);
void catalog_end_list(struct catalog *catalog, enum source source);
void catalog_expire(struct catalog *catalog, int64_t now);

// The texts are copied into the arena.
bool catalog_find(struct catalog *catalog, const struct level *level, struct arena *arena,
		  struct finding *out);
void catalog_list_denials(struct catalog *catalog, struct buf *out); // Appends a UID a line.
struct catalog_stats catalog_stats(struct catalog *catalog);
