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
void json_number(struct buf *out, const char *before, int64_t value); // Quicker than printf().
void json_double(struct buf *out, double value); // Reads back exactly; null if it is not finite.
void json_labels(struct buf *out, const struct profile *profile, uint32_t set); // An object.
