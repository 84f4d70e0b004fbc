// Our labels as OpenTelemetry's attributes, named by its semantic conventions.
#pragma once

#include "base/arena.h"
#include "otlp_common.pb-c.h"
#include "profile/profile.h"

// All that is made here lives in the arena, and borrows the texts that it is given.
struct otlp_attributes {
	struct arena *arena;
	OtlpCommon__KeyValue **items;
	size_t count;
};

// Has the set's labels, and room for two more.
struct otlp_attributes otlp_attributes_of(struct arena *arena, const struct profile *profile,
					  uint32_t set);
// Does nothing if the key is there already.
void otlp_attributes_add(struct otlp_attributes *list, const char *key, OtlpCommon__Value *value);

NEVER_NULL OtlpCommon__Value *otlp_text(struct arena *arena, const char *text);
NEVER_NULL OtlpCommon__Value *otlp_number(struct arena *arena, int64_t number);
NEVER_NULL OtlpCommon__Resource *otlp_resource(const struct otlp_attributes *list);
NEVER_NULL OtlpCommon__Scope *otlp_scope(struct arena *arena); // Names perfsnap.
