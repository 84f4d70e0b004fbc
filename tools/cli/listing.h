// Answers that a collector works out itself: its JSON as it is, or a table made from that.
#pragma once

#include <jansson.h>

#include "tools/cli/source.h"

struct listing {
	const char *flag, *path;
	int64_t most_rows; // The route's highest limit.
	void (*write_table)(const json_t *reply, struct buf *out);
	const char *if_empty; // A warning for when the table is empty.
	bool of_event, grouped; // It takes --event, and --group-by.
};

extern const struct listing overview_listing, labels_listing, values_listing, spans_listing;

// Whether the flags, before they get their defaults, all mean something to it. False is a usage
// error, which has been logged.
bool listing_check(const struct listing *listing, const struct flags *flags);

// `own` has at most three more parameters, as client_request.query has them. A failure has been
// logged.
bool listing_show(const struct listing *listing, struct source *source, const struct flags *flags,
		  const char *const *own, bool json);

// For tables. A member that is absent, or of another type, is 0 or "".
static inline int64_t listing_whole(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline const char *listing_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? text : "";
}

// Appends a server's text, with no control characters, and spaces up to `width`.
void listing_append(struct buf *out, const char *text, size_t width);
