// Pieces of the API's JSON. Replies can be large, so they are written straight out, with no tree.
#pragma once

#include "profile/profile.h"

#define JSON_TYPE "application/json"

static inline const char *json_bool(bool value)
{
	return value ? "true" : "false";
}

void json_next(struct buf *out); // A comma, unless an array or object has just begun.
void json_text(struct buf *out, const char *key, const char *text); // A member of an object.
void json_whole(struct buf *out, const char *key, int64_t value); // Likewise.
// The next node of a flame graph: its depth, the place of its name, its kind and its weights.
void json_node(struct buf *out, uint32_t depth, uint32_t name, const char *kind, int64_t total,
	       int64_t self);
void json_double(struct buf *out, double value); // Reads back exactly; null if it is not finite.
void json_labels(struct buf *out, const struct profile *profile, uint32_t set); // An object.
